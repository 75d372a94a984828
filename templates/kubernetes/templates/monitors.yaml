{{- $monitors := .Values.monitors }}
{{- if $monitors.enabled }}
{{- range ternary (list "controller" "agent") (list "controller") $monitors.agents }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: mcagent-{{ . }}
  namespace: mcagent
  labels: {{ toJson ($monitors.labels | default dict) }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mcagent-{{ . }}}
  podMetricsEndpoints:
  - port: {{ eq . "agent" | ternary "metrics" "health" }}
    interval: {{ toJson $monitors.interval }}
    # The rules know each job by name, and call a node by its instance.
    relabelings:
    - {action: replace, targetLabel: job, replacement: mcagent-{{ . }}}
    {{- if eq . "agent" }}
    - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
    {{- end }}
{{- end }}
{{- if $monitors.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: mcagent
  namespace: mcagent
  labels: {{ toJson ($monitors.labels | default dict) }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitors.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mcagent-dashboard
  namespace: mcagent
  # Grafana's sidecar loads each ConfigMap with this label.
  labels: {grafana_dashboard: "1"}
data:
  mcagent.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
