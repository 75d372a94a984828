{{- $deployment := .Files.Get "controller.yaml" | fromYaml }}
{{- $pod := $deployment.spec.template.spec }}
{{- include "mcagent.setPodValues" (dict "root" . "pod" $pod "values" .Values.controller) }}
{{- $_ := set $pod "tolerations" (concat $pod.tolerations (.Values.controller.tolerations | default list)) }}
{{- $_ := set $deployment.spec "replicas" .Values.controller.replicas }}
{{ toYaml $deployment }}
