{{- /*
The pools, the policy and the settings.

Helm refuses a release with objects whose CRD it has yet to install. So at the first
install they are hooks, which run after the rest. They carry Helm's marks of ownership,
and the next upgrade takes them over as ordinary objects. `helm template` and Argo CD
see no cluster, and always get ordinary objects.
*/ -}}
{{- $objects := list }}
{{- range list "mcagent.pools" "mcagent.policy" "mcagent.settings" }}
  {{- $objects = concat $objects ((include . $ | fromYaml).items | default list) }}
{{- end }}
{{- $served := .Capabilities.APIVersions.Has "mcagent.io/v1/Policy" }}
{{- $asHooks := and (not $served) (lookup "v1" "Namespace" "" "kube-system") }}
{{- $wanted := list }}
{{- range $objects }}
  {{- $wanted = append $wanted (print .kind "/" .metadata.name) }}
  {{- if $asHooks }}
    {{- $_ := merge .metadata (dict "labels" (dict "app.kubernetes.io/managed-by" "Helm") "annotations" (dict
      "helm.sh/hook" "post-install,post-upgrade" "meta.helm.sh/release-name" $.Release.Name "meta.helm.sh/release-namespace" $.Release.Namespace)) }}
    {{- include "mcagent.deletion" (dict "object" . "events" "post-delete") }}
  {{- end }}
---
{{ toYaml . }}
{{- end }}

{{- /* Helm does not delete an object that a hook made, when the values no longer ask for it. */}}
{{- if and $served .Release.IsUpgrade }}
  {{- range $kind, $api := dict "Policy" "mcagent.io/v1" "MachineConfig" "machineconfiguration.openshift.io/v1" "MachineConfigPool" "machineconfiguration.openshift.io/v1" }}
    {{- range (lookup $api $kind "" "").items }}
      {{- if and (include "mcagent.owns" (dict "root" $ "object" .)) (hasKey .metadata.annotations "helm.sh/hook") (not (has (print $kind "/" .metadata.name) $wanted)) }}
        {{- include "mcagent.deletion" (dict "object" . "events" "post-upgrade") }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
