apiVersion: v2
name: example
description: A small web site on orch, to copy as the start of your own chart
type: application
version: 0.1.0
appVersion: "1.37"
