{{- /* The admission policies name the namespace mcagent, so it does not follow the release's own. */ -}}
{{- if .Values.createNamespaces }}
{{ include "mcagent.kept" (.Files.Get "namespace.yaml") }}
{{- end }}
