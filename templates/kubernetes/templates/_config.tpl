{{/* The custom resources that the values ask for. Each template prints YAML with a list under "items". */}}

{{- define "mcagent.pools" -}}
{{- $api := "machineconfiguration.openshift.io/v1" }}
{{- $existing := list }}
{{- $inUse := false }}
{{- if .Capabilities.APIVersions.Has (print $api "/MachineConfigPool") }}
  {{- $existing = (lookup $api "MachineConfigPool" "" "").items | default list }}
  {{- $inUse = or $existing (and (lookup "apps/v1" "DaemonSet" "mcagent" "mcagent-agent") (lookup $api "MachineConfig" "" "").items) }}
{{- end }}
{{- $owned := list }}
{{- range $existing }}
  {{- if include "mcagent.owns" (dict "root" $ "object" .) }}{{ $owned = append $owned .metadata.name }}{{ end }}
{{- end }}
{{- $specs := deepCopy (.Values.pools | default dict) }}
{{- range $path, $_ := .Files.Glob "pools/*.yaml" }}
  {{- $pool := $.Files.Get $path | fromYaml }}
  {{- $name := $pool.metadata.name }}
  {{- /* Where mcagent is in use, a new pool could give nodes another config, so none is added unasked. */}}
  {{- if or (hasKey $specs $name) (and $.Values.defaultPools (or (not $inUse) (has $name $owned))) }}
    {{- range $field, $value := get $specs $name | default dict }}{{ $_ := set $pool.spec $field $value }}{{ end }}
    {{- $_ := set $specs $name $pool.spec }}
  {{- end }}
{{- end }}
items:
{{- range $name, $spec := $specs }}
{{- if not (and $spec.nodeSelector $spec.machineConfigSelector) }}
  {{- fail (printf "pools.%s is not a default pool, so it needs a nodeSelector and a machineConfigSelector" $name) }}
{{- end }}
- apiVersion: {{ $api }}
  kind: MachineConfigPool
  metadata: {name: {{ toJson $name }}}
  spec: {{ toJson $spec }}
{{- end }}
{{- end -}}

{{- define "mcagent.policy" -}}
items:
{{- with .Values.policy }}
- apiVersion: mcagent.io/v1
  kind: Policy
  metadata: {name: mcagent}
  spec: {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "mcagent.settings" -}}
items:
{{- range .Values.settings | empty | ternary list .Values.settingsRoles }}
- apiVersion: machineconfiguration.openshift.io/v1
  kind: MachineConfig
  metadata:
    name: {{ print "10-mcagent-settings-" . | toJson }}
    labels: {machineconfiguration.openshift.io/role: {{ toJson . }}}
  spec:
    config:
      ignition: {version: 3.2.0}
      storage:
        files:
        - path: /etc/mcagent/settings.yaml
          mode: 420
          overwrite: true
          contents: {source: "data:;base64,{{ print (toYaml $.Values.settings) "\n" | b64enc }}"}
{{- end }}
{{- end -}}

{{/*
Prints a hook that deletes .object at the .events. Helm has no such hook, so this
one replaces the object with one that declares nothing, and then deletes that.
*/}}
{{- define "mcagent.deletion" }}
---
apiVersion: {{ .object.apiVersion }}
kind: {{ .object.kind }}
metadata:
  name: {{ toJson .object.metadata.name }}
  annotations:
    helm.sh/hook: {{ .events }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec: {}
{{- end -}}
