apiVersion: v2
name: orch-ingress
description: The proxy that takes requests from outside the cluster to the services that have routes
type: application
version: 0.2.0
appVersion: "0.2.0"
