# The least disruption that makes each change take effect. What no rule covers reboots.
apiVersion: mcagent.io/v1
kind: Policy
metadata:
  name: default
spec:
  rules:
  # Accounts and keys are read at each login, and the ignition section only says how the config is fetched.
  - name: accounts
    kinds: [user, group, sshKeys, ignition]
    actions: [none]
