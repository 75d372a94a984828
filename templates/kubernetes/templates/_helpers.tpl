{{- define "mcagent.image" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
{{ $image.repository }}@{{ $image.digest }}
{{- else -}}
{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{/* Sets the image and its pull secrets in .pod, the spec of a pod with one container. */}}
{{- define "mcagent.setImage" -}}
{{- $container := first .pod.containers -}}
{{- $_ := set $container "image" (include "mcagent.image" .root) -}}
{{- $_ := set $container "imagePullPolicy" .root.Values.image.pullPolicy -}}
{{- range .root.Values.image.pullSecrets -}}
{{- $_ := set $.pod "imagePullSecrets" (append ($.pod.imagePullSecrets | default list) (dict "name" .)) -}}
{{- end -}}
{{- end -}}

{{/* Sets in .pod the .values that the agent and the controller have in common. */}}
{{- define "mcagent.setPodValues" -}}
{{- include "mcagent.setImage" . -}}
{{- $container := first .pod.containers -}}
{{- $_ := set $container "args" (concat $container.args (.values.extraArgs | default list)) -}}
{{- $_ := set $container "resources" (.values.resources | default dict) -}}
{{- $_ := set .pod "priorityClassName" (.values.priorityClassName | default "") -}}
{{- end -}}

{{/* Prints the objects in the given YAML, marked so that neither Helm nor Argo CD deletes them. */}}
{{- define "mcagent.kept" -}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" -}}
{{- range regexSplit "(?m)^---\\s*$" . -1 }}
---
{{ merge (fromYaml .) (dict "metadata" (dict "annotations" $keep)) | toYaml }}
{{- end }}
{{- end -}}

{{/* Prints "true" if .object, which was read from the cluster, belongs to this release. */}}
{{- define "mcagent.owns" -}}
{{- $annotations := .object.metadata.annotations | default dict -}}
{{- if and (eq (get $annotations "meta.helm.sh/release-name") .root.Release.Name) (eq (get $annotations "meta.helm.sh/release-namespace") .root.Release.Namespace) -}}
true
{{- end -}}
{{- end -}}
