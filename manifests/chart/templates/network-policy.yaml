{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "admitd.metadata" (dict "namespace" .Release.Namespace) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: admitd}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: https}]
      from: {{ toJson .Values.networkPolicy.webhookFrom }}
    - ports: [{port: metrics}]
      from: {{ toJson .Values.networkPolicy.metricsFrom }}
    {{- with include "admitd.servingPort" . }}
    - ports: [{port: {{ . }}}]
    {{- end }}
{{- end }}
