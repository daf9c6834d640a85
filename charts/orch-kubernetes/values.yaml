# Build it with deploy/build-image, and push it to a registry of yours.
image:
  repository: orch
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# A Secret that you make, with the key root.key. The default name is RELEASE-root-key.
rootKeySecret: ""

server:
  replicas: 3
  # The names and addresses by which agents and people outside Kubernetes reach the Service.
  tlsNames: []
  region: default
  logLevel: info
  # Further flags of `orch server`, such as --heartbeat-ttl=15s.
  extraArgs: []
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

controllers:
  # Gives each controller a container of its own in every server's pod, which sees only its own credential.
  split: false
  # Of each such container.
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 1Gi}

service:
  type: ClusterIP
  port: 7443
  annotations: {}

# Lets Kubernetes evict only one server, and one member of etcd, at a time.
disruptionBudgets: true

# An etcd for this release alone, without TLS. It is left out if externalEtcd has endpoints.
etcd:
  # Before 3.5.28, a member that was paused can answer reads from an old state.
  image: quay.io/coreos/etcd:v3.5.33
  # An upgrade cannot change the members, or their storage.
  members: 3
  storage: 8Gi
  storageClass: ""
  # Lets only this release's pods reach it, where the cluster's network enforces policies.
  networkPolicy: true
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []

externalEtcd:
  # The URL of every member.
  endpoints: []
  # A Secret with ca.crt, for https endpoints.
  tlsSecret: ""
  # Whether that Secret also has tls.crt and tls.key, to show to etcd.
  clientCertificate: false
