{{- if and .Values.multitenancy.enabled .Values.multitenancy.createRoles }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "admitd.metadata" (dict "name" "llmkube-tenant") | nindent 2 }}
rules:
  - apiGroups: [inference.llmkube.dev]
    resources: [models, inferenceservices]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [finops.infercost.ai]
    resources: [tokenbudgets, usagereports]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "admitd.metadata" (dict "name" "llmkube-tenant-admin") | nindent 2 }}
rules:
  - apiGroups: [inference.llmkube.dev]
    resources: [models, inferenceservices, gpuquotas]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [finops.infercost.ai]
    resources: [tokenbudgets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [finops.infercost.ai]
    resources: [usagereports]
    verbs: [get, list, watch]
{{- end }}
