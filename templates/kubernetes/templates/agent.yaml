{{- $daemonSet := .Files.Get "agent.yaml" | fromYaml }}
{{- $pod := $daemonSet.spec.template.spec }}
{{- if and .Values.monitors.enabled .Values.monitors.agents }}
  {{- /* The pod is on the host's network, so it listens on the node's one address and not on all. The probes keep to loopback. */}}
  {{- $container := first $pod.containers }}
  {{- $loopback := "--listen=127.0.0.1:8797" }}
  {{- $_ := set $container "args" (append (without $container.args $loopback) (print $loopback ",[$(NODE_IP)]:8797")) }}
  {{- $_ := set $container "env" (append $container.env (fromYaml "{name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}")) }}
  {{- $_ := set $container "ports" (list (dict "name" "metrics" "containerPort" 8797)) }}
{{- end }}
{{- include "mcagent.setPodValues" (dict "root" . "pod" $pod "values" .Values.agent) }}
{{- $_ := set $pod "tolerations" .Values.agent.tolerations }}
{{ toYaml $daemonSet }}
