# How many instances run.
count: 2

# Without a repository, the node's own busybox runs as a process.
image:
  repository: ""
  # The default is the chart's appVersion.
  tag: ""

# The site's files, by name. Each is a template, with all that the chart's own templates see.
pages:
  index.html: |
    Hello from {{ .Release.Name }}

# With a password, the site asks for this login.
login:
  user: admin
  password: ""

# The default is a free port.
port: 0

env: {}

resources:
  cpu: 100m
  memory: 32Mi

# How a change rolls out. See `orchctl explain job.spec.groups.update`.
update:
  minHealthyTime: 2s

# For every object.
labels: {}
