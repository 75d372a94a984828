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
      'mcagent.io/assignment', 'mcagent.io/observedGeneration', 'mcagent.io/phase', 'mcagent.io/feedback',
      'mcagent.io/observing', 'mcagent.io/cordoned', 'mcagent.io/release', 'mcagent.io/scaleDownBlocked',
      'cluster-autoscaler.kubernetes.io/scale-down-disabled', 'karpenter.sh/do-not-disrupt']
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
# An agent may create and delete one pod: the probe of its own node. Fields are allowed
# by name, so one that Kubernetes adds later is refused. The lists include the server's defaults.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: mcagent-agent-probe-pod}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: mcagent}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, DELETE], resources: [pods]}
  matchConditions:
  - name: is-agent
    expression: request.userInfo.username == 'system:serviceaccount:mcagent:mcagent-agent'
  variables:
  - name: deletes
    expression: request.operation == 'DELETE'
  - name: pod
    expression: "dyn(variables.deletes ? oldObject : object)"
  - name: spec
    expression: variables.pod.spec
  - name: container
    expression: variables.spec.containers[0]
  validations:
  - message: an agent may create and delete only the probe pod of the Node that it runs on
    reason: Forbidden
    expression: >-
      request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [variables.spec.?nodeName.orValue('')] &&
      variables.pod.metadata.name == 'mcagent-probe-' + variables.spec.nodeName
  - message: the probe pod must have its own label, and no other metadata
    reason: Forbidden
    expression: >-
      variables.deletes ||
      variables.pod.metadata.?labels[?'app.kubernetes.io/name'].orValue('') == 'mcagent-probe' &&
      variables.pod.metadata.labels.all(k, k == 'app.kubernetes.io/name' || k.startsWith('topology.kubernetes.io/')) &&
      variables.pod.metadata.?annotations.orValue({}).all(k, k == 'kubernetes.io/limit-ranger') &&
      !has(variables.pod.metadata.ownerReferences) && !has(variables.pod.metadata.finalizers)
  - message: the probe pod may have no volume, token, system priority or access to the host
    reason: Forbidden
    expression: >-
      variables.deletes ||
      variables.spec.all(k, k in ['containers', 'nodeName', 'nodeSelector', 'tolerations', 'restartPolicy', 'dnsPolicy',
      'terminationGracePeriodSeconds', 'serviceAccount', 'serviceAccountName', 'automountServiceAccountToken', 'enableServiceLinks',
      'imagePullSecrets', 'securityContext', 'schedulerName', 'priority', 'priorityClassName', 'preemptionPolicy']) &&
      variables.spec.serviceAccountName == 'mcagent-probe' && !variables.spec.?priorityClassName.orValue('').startsWith('system-')
  - message: the probe pod must run 'mcagent daemon --probe-pod', and nothing else
    reason: Forbidden
    expression: >-
      variables.deletes ||
      size(variables.spec.containers) == 1 && variables.container.?args.orValue([]) == ['daemon', '--probe-pod'] &&
      variables.container.all(k, k in ['name', 'image', 'imagePullPolicy', 'args', 'readinessProbe', 'resources',
      'securityContext', 'terminationMessagePath', 'terminationMessagePolicy']) &&
      variables.container.readinessProbe.httpGet.all(k, k in ['path', 'port', 'scheme'])
  - message: the probe pod may have no privileges
    reason: Forbidden
    expression: >-
      variables.deletes ||
      size(variables.spec.securityContext) == 0 && size(variables.container.?securityContext.orValue({})) == 6 &&
      variables.container.securityContext.runAsNonRoot && variables.container.securityContext.runAsUser == 65532 &&
      !variables.container.securityContext.allowPrivilegeEscalation && variables.container.securityContext.readOnlyRootFilesystem &&
      variables.container.securityContext.capabilities == {'drop': ['ALL']} &&
      variables.container.securityContext.seccompProfile == {'type': 'RuntimeDefault'}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: mcagent-agent-probe-pod}
spec:
  policyName: mcagent-agent-probe-pod
  validationActions: [Deny]
---
# The probe's image is that of the agents' DaemonSet. This is a policy of its own, which
# matches by label, since a missing DaemonSet denies all that the policy matches.
# An uninstall keeps it: once its binding has been deleted, an API server sees no DaemonSet for
# it until it restarts (kubernetes/kubernetes#130887), and would deny the next install's probes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: mcagent-agent-probe-image, annotations: {helm.sh/resource-policy: keep}}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: apps/v1, kind: DaemonSet}
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: mcagent}
    objectSelector:
      matchLabels: {app.kubernetes.io/name: mcagent-probe}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
  - message: the probe pod must have the image and the pull secrets of the agent
    reason: Forbidden
    expression: >-
      params.spec.template.spec.containers.exists(c, c.name == 'agent' && c.image == object.spec.containers[0].image) &&
      object.spec.?imagePullSecrets.orValue([]).map(s, s.name) == params.spec.template.spec.?imagePullSecrets.orValue([]).map(s, s.name)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: mcagent-agent-probe-image, annotations: {helm.sh/resource-policy: keep}}
spec:
  policyName: mcagent-agent-probe-image
  paramRef: {name: mcagent-agent, namespace: mcagent, parameterNotFoundAction: Deny}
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
