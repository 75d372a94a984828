# The nodes of k3s and RKE2 that run only etcd. They get the control plane's configs, and take turns with its nodes.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: etcd
spec:
  machineConfigSelector:
    matchExpressions:
    - {key: machineconfiguration.openshift.io/role, operator: In, values: [master, control-plane, etcd]}
  nodeSelector:
    matchExpressions:
    - {key: node-role.kubernetes.io/etcd, operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
