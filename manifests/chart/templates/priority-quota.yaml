{{- /* Outside kube-system, GKE admits a Pod of a system- class only under a quota for that class. */}}
{{- if hasPrefix "system-" (.Values.priorityClassName | default "") }}
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "admitd.metadata" (dict "namespace" .Release.Namespace) | nindent 2 }}
spec:
  hard: {pods: "1k"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
