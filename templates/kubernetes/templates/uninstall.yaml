{{- /*
Before an uninstall, while the agents still run, this Job has them give up their hosts and
lift their cordons. Its account and rights exist only for that time.
*/ -}}
{{- define "mcagent.uninstallHook" -}}
name: mcagent-release
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: mcagent
  {{- include "mcagent.uninstallHook" 0 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "mcagent.uninstallHook" 0 | nindent 2 }}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
- {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
- {apiGroups: [machineconfiguration.openshift.io], resources: [machineconfigpools], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "mcagent.uninstallHook" 0 | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcagent-release}
subjects:
- {kind: ServiceAccount, name: mcagent-release, namespace: mcagent}
---
{{- $pod := (.Files.Get "controller.yaml" | fromYaml).spec.template.spec }}
{{- include "mcagent.setImage" (dict "root" . "pod" $pod) }}
{{- $container := first $pod.containers }}
apiVersion: batch/v1
kind: Job
metadata:
  namespace: mcagent
  {{- include "mcagent.uninstallHook" 1 | nindent 2 }}
spec:
  # A drain that is under way may evict the pod, which is then started again.
  backoffLimit: 0
  podFailurePolicy:
    rules:
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
  template:
    spec:
      serviceAccountName: mcagent-release
      restartPolicy: Never
      priorityClassName: {{ .Values.controller.priorityClassName | default "" | toJson }}
      imagePullSecrets: {{ $pod.imagePullSecrets | default list | toJson }}
      nodeSelector: {{ toJson $pod.nodeSelector }}
      securityContext: {{ toJson $pod.securityContext }}
      # It must also run when each node is cordoned.
      tolerations: {{ concat $pod.tolerations (.Values.controller.tolerations | default list) (list (dict "key" "node.kubernetes.io/unschedulable" "operator" "Exists")) | toJson }}
      containers:
      - name: release
        image: {{ toJson $container.image }}
        imagePullPolicy: {{ $container.imagePullPolicy }}
        # This ends before Helm's own timeout of 5 minutes, so that the log names the nodes that did not answer.
        args: [release, --cluster, --yes, --timeout=4m]
        resources: {{ .Values.controller.resources | default dict | toJson }}
        securityContext: {{ toJson $container.securityContext }}
