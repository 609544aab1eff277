apiVersion: v1
kind: ConfigMap
metadata: {{- include "admitd.metadata" (dict "namespace" .Release.Namespace) | nindent 2 }}
data:
  config.yaml: | {{- include "admitd.config" . | nindent 4 }}
