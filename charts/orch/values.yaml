# docs/operators/production.md says how to prepare the hosts. Every path is one on them.

# The release to run. The default is the chart's appVersion.
version: ""
# The program. The default is /opt/orch/VERSION/orch. Give each build a path of its own, so that there is a way back.
binary: ""

etcd:
  # Every member.
  endpoints: []
  caFile: ""
  certFile: ""
  keyFile: ""

# The control plane runs on the nodes with this label, and tolerates this taint.
nodes:
  label: role
  value: control-plane
  taint: control-plane

# The agents must allow it: --allow-user NAMESPACE/USER.
user: orch
# The API server writes the controllers' credentials here.
dataDir: /var/lib/orch
rootKeyFile: /etc/orch/root.key

# One runs on each of those nodes.
apiserver:
  port: 7443
  # More flags, such as --snapshot-interval=1h.
  args: []
  resources: {cpu: 500m, memory: 1Gi, memoryMax: 8Gi}

controllers:
  # Processes for each controller, each on a node of its own. One leads, and the rest stand by.
  replicas: 2
  # Whether the scheduler's job runs every controller, in one process.
  combined: false
  args: []
  resources: {cpu: 50m, memory: 128Mi, memoryMax: 4Gi}
  # For the scheduler's job.
  schedulerResources: {cpu: 250m, memory: 512Mi, memoryMax: 8Gi}

update:
  # How long a new process must work before the next is replaced.
  minHealthyTime: 5s
  # If it has not by then, the job goes back to the old version.
  healthyDeadline: 2m
