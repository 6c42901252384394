image:
  # There is no published image. Build the Dockerfile, and push it where your nodes can pull it.
  repository: localhost/berth
  # Left empty: the chart's appVersion.
  tag: ""
  # As in sha256:0123... It wins over the tag.
  digest: ""
  # Left empty: Kubernetes' default.
  pullPolicy: ""
  # Names of Secrets in Berth's namespace.
  pullSecrets: []

# One leads, and the others stand by.
replicas: 2

# No limits: memory grows with the cluster, and a throttled scheduler delays every pod.
resources:
  requests: {cpu: 100m, memory: 256Mi}

# Where Berth's own pods run. They always need Linux.
nodeSelector: {}
tolerations: []

# The values of spec.schedulerName that Berth serves.
schedulerNames: [berth]

# More flags for `berth run`, such as [--no-preemption, --namespace=trial].
extraArgs: []

# Python plugins: each file's text, by its name. As in: --set-file 'plugins.cool_nodes\.py=cool_nodes.py'
plugins: {}

# Policies and Queues. One that is taken off this list is deleted. An uninstall leaves them.
#   - kind: SchedulingPolicy
#     name: pack
#     spec:
#       plugins: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}]
policies: []

# Gives Berth the new pods of namespaces labelled berth.dev/scheduler, and refuses invalid policies.
webhook:
  enabled: false

# These two need the Prometheus Operator. Set the labels that your Prometheus selects.
podMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}

# A ConfigMap, for Grafana's sidecar to find by its labels.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
