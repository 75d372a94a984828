{{- $daemonSet := .Files.Get "agent.yaml" | fromYaml }}
{{- $pod := $daemonSet.spec.template.spec }}
{{- include "mcagent.setPodValues" (dict "root" . "pod" $pod "values" .Values.agent) }}
{{- $_ := set $pod "tolerations" .Values.agent.tolerations }}
{{ toYaml $daemonSet }}
