{{/* Without entries: the server fills them in once it is ready, and they go with an uninstall. */}}
{{- range list "Mutating" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata: {{- include "admitd.metadata" dict | nindent 2 }}
  # Else AKS rewrites every namespaceSelector.
  annotations: {admissions.enforcer/disabled: "true"}
{{- end }}
