# Declares nothing. Applying it undoes all that earlier configs did.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: empty
spec: {}
