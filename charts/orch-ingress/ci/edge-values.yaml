binary: /srv/orch builds/nightly
nodes: {label: example.com/edge, value: "yes", taint: edge}
secret: edge
httpPort: 8080
httpsPort: 8443
tcpPorts: [5432, 25]
args: [--log-format=json]
resources: {cpu: 2, memory: 512Mi, memoryMax: 2Gi}
