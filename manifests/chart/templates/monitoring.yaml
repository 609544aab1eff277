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
    - port: metrics
      # The label `namespace` of the quota metrics is the quota's, not ours.
      honorLabels: true
      # The series that name a quota go only over HTTPS, and to a token that may get /metrics.
      scheme: https
      authorization:
        credentials: {name: admitd-metrics, key: token}
      tlsConfig:
        serverName: admitd.{{ $namespace }}.svc
        ca:
          secret: {name: {{ include "admitd.tlsSecret" . | default "admitd-tls" | quote }}, key: ca.crt}
{{- $own := include "admitd.metadata" (dict "name" "admitd-metrics" "namespace" $namespace) }}
{{- $clusterWide := include "admitd.metadata" (dict "name" "admitd-metrics") }}
---
# An account of its own, so that Prometheus need not show admitd a token that can do more.
apiVersion: v1
kind: ServiceAccount
metadata: {{- $own | nindent 2 }}
---
apiVersion: v1
kind: Secret
metadata: {{- $own | nindent 2 }}
  annotations: {kubernetes.io/service-account.name: admitd-metrics}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- $clusterWide | nindent 2 }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- $clusterWide | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admitd-metrics}
subjects:
  - {kind: ServiceAccount, name: admitd-metrics, namespace: {{ $namespace }}}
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
