count: 1
image: {repository: busybox}
port: 8080
env: {TZ: UTC, VERBOSE: "yes"}
resources: {cpu: 0.5, memory: 64Mi}
