image:
  repository: localhost/mcagent
  # The default is the chart's appVersion. A digest, such as sha256:..., beats the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the namespace mcagent.
  pullSecrets: []

agent:
  # No memory limit: the commands that a policy runs count against the pod.
  resources:
    requests: {cpu: 10m, memory: 48Mi}
  # Each node of a pool needs an agent, also while it is cordoned or not ready.
  tolerations:
  - operator: Exists
  priorityClassName: system-node-critical
  # More flags for `mcagent daemon`.
  extraArgs: []

controller:
  replicas: 2
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 1Gi}
  # These add to the tolerations that the controller needs, for the control plane and for joining nodes.
  tolerations: []
  priorityClassName: system-cluster-critical
  # More flags for `mcagent controller`.
  extraArgs: []

# Makes the pools in pools/, unless the cluster already has pools. They update
# one node at a time, and change none until a MachineConfig has their role.
defaultPools: true

# The spec of each pool, by name. For a default pool, give only what differs:
#   worker: {maxUnavailable: 10%, canary: {count: 1, soak: 10m}}
pools: {}

# The spec of a Policy for all pools.
policy: {}

# The agents' /etc/mcagent/settings.yaml. It rolls out as a MachineConfig for each of settingsRoles.
settings: {}
settingsRoles: [master, worker]

monitors:
  # Makes PodMonitors and a PrometheusRule for Prometheus Operator, and a dashboard for Grafana.
  enabled: false
  # Scrapes the agents too. Each then answers on its node's address, at port 8797, with no authentication.
  agents: true
  # The labels by which your Prometheus picks monitors and rules, such as {release: kube-prometheus-stack}.
  labels: {}
  interval: 30s
  rules: true
  dashboard: true

# Set these to false if something else manages the CRDs, or the namespaces.
# An uninstall keeps both, since they hold your MachineConfigs and Secrets.
installCRDs: true
createNamespaces: true
