{{- /*
The pools, the policy and the settings.

Helm refuses a release with objects whose CRD it has yet to install. So at the first
install they are hooks, which run after the rest. They carry Helm's marks of ownership,
and the next upgrade takes them over as ordinary objects. `helm template` and Argo CD
see no cluster, and always get ordinary objects.

A rollback to that first revision would delete them, and with a pool its pause and its
history. So they stay marked as kept, and a hook deletes them when they are really to go.
The mark holds the object's name, so that a user's copy of one does not count.
*/ -}}
{{- $objects := list }}
{{- range list "mcagent.pools" "mcagent.policy" "mcagent.settings" }}
  {{- $objects = concat $objects ((include . $ | fromYaml).items | default list) }}
{{- end }}
{{- $served := .Capabilities.APIVersions.Has "mcagent.io/v1/Policy" }}
{{- $asHooks := and (not $served) (lookup "v1" "Namespace" "" "kube-system") }}

{{- $madeByHook := dict }}
{{- if $served }}
  {{- range $kind, $api := dict "Policy" "mcagent.io/v1" "MachineConfig" "machineconfiguration.openshift.io/v1" "MachineConfigPool" "machineconfiguration.openshift.io/v1" }}
    {{- range (lookup $api $kind "" "").items }}
      {{- if and (include "mcagent.owns" (dict "root" $ "object" .)) (eq (get (.metadata.annotations | default dict) "mcagent.io/madeByHook") .metadata.name) }}
        {{- $_ := set $madeByHook (print $kind "/" .metadata.name) . }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range $objects }}
  {{- $key := print .kind "/" .metadata.name }}
  {{- if or $asHooks (hasKey $madeByHook $key) }}
    {{- $_ := unset $madeByHook $key }}
    {{- $_ := set .metadata "annotations" (dict "mcagent.io/madeByHook" .metadata.name "helm.sh/resource-policy" "keep") }}
    {{- include "mcagent.deletion" (dict "object" . "events" "post-delete") }}
  {{- end }}
  {{- if $asHooks }}
    {{- /* With no policy of its own, a hook would delete the object before it applies it. */}}
    {{- $_ := merge .metadata (dict "labels" (dict "app.kubernetes.io/managed-by" "Helm") "annotations" (dict
      "helm.sh/hook" "post-install,post-upgrade,post-rollback" "helm.sh/hook-delete-policy" "hook-failed"
      "meta.helm.sh/release-name" $.Release.Name "meta.helm.sh/release-namespace" $.Release.Namespace)) }}
  {{- end }}
---
{{ toYaml . }}
{{- end }}

{{- /* The values no longer ask for those that are left. */}}
{{- range $madeByHook }}
  {{- include "mcagent.deletion" (dict "object" . "events" "post-install,post-upgrade,post-rollback") }}
{{- end }}
