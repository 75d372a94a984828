apiVersion: v1
kind: Namespace
metadata:
  name: mcagent
  labels:
    # The agent is root on its node.
    pod-security.kubernetes.io/enforce: privileged
