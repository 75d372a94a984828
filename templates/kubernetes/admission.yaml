# A pod's token names its node. This holds each agent to that Node, and there to
# the cordon, its own annotations and its own condition.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: mcagent-agent-own-node}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
  - name: is-agent
    expression: request.userInfo.username == 'system:serviceaccount:mcagent:mcagent-agent'
  variables:
  - name: new
    expression: object.metadata.?annotations.orValue({})
  - name: old
    expression: oldObject.metadata.?annotations.orValue({})
  - name: writable
    expression: >-
      ['machineconfiguration.openshift.io/currentConfig', 'machineconfiguration.openshift.io/state',
      'machineconfiguration.openshift.io/reason', 'machineconfiguration.openshift.io/post-config-action',
      'mcagent.io/assignment', 'mcagent.io/observedGeneration', 'mcagent.io/phase',
      'mcagent.io/observing', 'mcagent.io/cordoned', 'mcagent.io/release']
  validations:
  - message: an agent may change only the Node that it runs on
    reason: Forbidden
    expression: >-
      request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
  - message: an agent may change only its own annotations
    reason: Forbidden
    expression: >-
      variables.new.all(k, k in variables.writable || k in variables.old && variables.old[k] == variables.new[k]) &&
      variables.old.all(k, k in variables.writable || k in variables.new)
  - message: an agent may not change labels, owners, finalizers, taints or addresses
    reason: Forbidden
    expression: >-
      object.metadata.?labels == oldObject.metadata.?labels &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      object.metadata.?finalizers == oldObject.metadata.?finalizers &&
      object.spec.?taints == oldObject.spec.?taints &&
      object.status.?addresses == oldObject.status.?addresses
  - message: an agent may change only its own condition
    reason: Forbidden
    expression: >-
      object.status.?conditions.orValue([]).filter(c, c.type != 'MachineConfigUpdated') ==
      oldObject.status.?conditions.orValue([]).filter(c, c.type != 'MachineConfigUpdated')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: mcagent-agent-own-node}
spec:
  policyName: mcagent-agent-own-node
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: mcagent-immutable-renders}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
      - {key: mcagent.io/pool, operator: Exists}
    resourceRules:
    - {apiGroups: [machineconfiguration.openshift.io], apiVersions: [v1], operations: [UPDATE], resources: [machineconfigs]}
  validations:
  - message: a rendered config cannot be changed; change its fragments
    expression: >-
      object.?spec == oldObject.?spec && object.?status == oldObject.?status &&
      object.metadata.?labels[?'mcagent.io/pool'] == oldObject.metadata.?labels[?'mcagent.io/pool']
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: mcagent-immutable-renders}
spec:
  policyName: mcagent-immutable-renders
  validationActions: [Deny]
