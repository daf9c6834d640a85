apiVersion: v2
name: orch-kubernetes
description: The control plane of orch, on a Kubernetes cluster
type: application
version: 0.2.0
appVersion: 0.2.0
# With split controllers, the API server is a sidecar container.
kubeVersion: ">=1.29.0-0"
