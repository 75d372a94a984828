# A MachineConfig as OpenShift has them. Kernel arguments need a reboot.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-hugepages
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  kernelArguments: [hugepagesz=2M, hugepages=512]
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/sysctl.d/50-swappiness.conf
          mode: 0644
          contents:
            source: data:,vm.swappiness%20%3D%2010%0A
