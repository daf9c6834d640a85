# The release to run. The default is the chart's appVersion.
version: ""
# The program on the nodes. The default is /opt/orch/VERSION/orch. Give each build a path of its own, so that there is a
# way back.
binary: ""

# A proxy runs on each node with this label, and tolerates this taint.
nodes:
  label: ingress
  value: "true"
  taint: ""

# A Secret in the release's namespace, with the proxy's credentials under the key `kubeconfig`:
#   orchctl token create ingress --role ingress -A --ttl 3650d --output-file ingress.kubeconfig
#   orchctl create secret generic orch-ingress --from-file kubeconfig=ingress.kubeconfig
secret: orch-ingress

# The node listens on these for the proxy, and keeps them open while it is replaced.
httpPort: 80
httpsPort: 443
# For routes of plain TCP.
tcpPorts: []

# A line of JSON in its log for each request.
accessLog: true
# More flags, such as --log-format=json.
args: []
resources: {cpu: 250m, memory: 128Mi, memoryMax: 1Gi}

update:
  # How long a new proxy must work before the next is replaced.
  minHealthyTime: 5s
  # If it has not by then, the job goes back to the old version.
  healthyDeadline: 2m
