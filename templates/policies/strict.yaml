# Every change drains and reboots, but for one to the list of registries.
apiVersion: mcagent.io/v1
kind: Policy
metadata:
  name: strict
spec:
  onFailure: reboot
  rules:
  # CRI-O reads all of this file when it starts. Pods leave first, as their images may move.
  - name: registries
    paths: [/etc/containers/registries.conf]
    actions: [drain, restart: crio.service]

  # A boot makes every reader start afresh.
  - name: everything
    paths: [/]
    kinds: [unit, user, group, sshKeys, ignition]
    actions: [reboot]
