# A MachineConfig that needs no drain and no reboot.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-motd
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/motd
          contents:
            source: data:,This%20node%20is%20managed%20by%20mcagent.%0A
