{{- /* Helm never upgrades what is in a chart's crds/ directory, so the CRDs are ordinary objects. */ -}}
{{- if .Values.installCRDs }}
{{ include "mcagent.kept" (.Files.Get "crds.yaml") }}
{{- end }}
