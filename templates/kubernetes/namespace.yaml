apiVersion: v1
kind: Namespace
metadata:
  name: mcagent
  labels:
    # The agent is root on its node.
    pod-security.kubernetes.io/enforce: privileged
---
# The Secrets that MachineConfigs may name. No agent has any right here.
apiVersion: v1
kind: Namespace
metadata:
  name: mcagent-secrets
