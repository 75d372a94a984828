apiVersion: v1
kind: ServiceAccount
metadata: {name: mcagent-agent, namespace: mcagent}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: mcagent-controller, namespace: mcagent}
---
# The probe pod's account has no rights, and the pod gets no token.
apiVersion: v1
kind: ServiceAccount
metadata: {name: mcagent-probe, namespace: mcagent}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: mcagent-agent}
rules:
# RBAC cannot say "its own node". admission.yaml does.
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
- {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
# To drain, and to name the budget that blocks a drain.
- {apiGroups: [""], resources: [pods], verbs: [get, list]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
- {apiGroups: [machineconfiguration.openshift.io], resources: [machineconfigs], verbs: [get]}
# For a config that was assigned by hand. A rendered one carries its policies.
- {apiGroups: [mcagent.io], resources: [policies], verbs: [list]}
- {apiGroups: [operator.openshift.io], resources: [machineconfigurations], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: mcagent-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcagent-agent}
subjects:
- {kind: ServiceAccount, name: mcagent-agent, namespace: mcagent}
---
# To run the probe pod, and to say why it does not start. admission.yaml allows no other pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: mcagent-agent, namespace: mcagent}
rules:
- {apiGroups: [""], resources: [pods], verbs: [create, delete]}
- {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: mcagent-agent, namespace: mcagent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mcagent-agent}
subjects:
- {kind: ServiceAccount, name: mcagent-agent, namespace: mcagent}
---
# The kubelet's heartbeat is part of the agent's health check.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: mcagent-agent, namespace: kube-node-lease}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: mcagent-agent, namespace: kube-node-lease}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mcagent-agent}
subjects:
- {kind: ServiceAccount, name: mcagent-agent, namespace: mcagent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: mcagent-controller}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
- {apiGroups: [machineconfiguration.openshift.io], resources: [machineconfigs], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [machineconfiguration.openshift.io], resources: [machineconfigpools], verbs: [list, watch, patch]}
- {apiGroups: [machineconfiguration.openshift.io], resources: [machineconfigpools/status], verbs: [update]}
- {apiGroups: [machineconfiguration.openshift.io], resources: [kubeletconfigs], verbs: [list, watch]}
- {apiGroups: [config.openshift.io], resources: [imagedigestmirrorsets, imagetagmirrorsets], verbs: [list, watch]}
- {apiGroups: [mcagent.io], resources: [policies], verbs: [list, watch]}
- {apiGroups: [operator.openshift.io], resources: [machineconfigurations], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: mcagent-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcagent-controller}
subjects:
- {kind: ServiceAccount, name: mcagent-controller, namespace: mcagent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: mcagent-controller, namespace: mcagent}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [mcagent-controller], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: mcagent-controller, namespace: mcagent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mcagent-controller}
subjects:
- {kind: ServiceAccount, name: mcagent-controller, namespace: mcagent}
---
# The controller creates one Secret: its root key.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: mcagent-controller, namespace: mcagent-secrets}
rules:
- {apiGroups: [""], resources: [secrets], verbs: [list, watch, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: mcagent-controller, namespace: mcagent-secrets}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mcagent-controller}
subjects:
- {kind: ServiceAccount, name: mcagent-controller, namespace: mcagent}
---
# Events about objects that have no namespace live in "default".
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: mcagent-events, namespace: default}
rules:
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: mcagent-events, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mcagent-events}
subjects:
- {kind: ServiceAccount, name: mcagent-agent, namespace: mcagent}
- {kind: ServiceAccount, name: mcagent-controller, namespace: mcagent}
