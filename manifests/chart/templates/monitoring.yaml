{{- $namespace := .Release.Namespace }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "admitd.metadata" (dict "namespace" $namespace "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: admitd}
  endpoints:
    # The label `namespace` of the quota metrics is the quota's, not ours.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "admitd.metadata" (dict "namespace" $namespace "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "admitd.metadata" (dict "name" "admitd-dashboard" "namespace" $namespace "labels" .Values.dashboard.labels) | nindent 2 }}
data:
  admitd.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
