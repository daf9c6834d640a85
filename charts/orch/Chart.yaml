apiVersion: v2
name: orch
description: The control plane of orch, run by orch itself
type: application
version: 0.2.0
appVersion: "0.2.0"
