{{- if .Values.multitenancy.enabled }}
{{- /* The built-in roles edit and admin take up all that view has. */}}
{{- $aggregated := dict "rbac.authorization.k8s.io/aggregate-to-view" "true" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "admitd.metadata" (dict "name" "admitd-view" "labels" $aggregated) | nindent 2 }}
rules:
  - apiGroups: [admitd.dev]
    resources: [appliedgpuquotas]
    verbs: [get, list, watch]
{{- end }}
{{- if and .Values.multitenancy.enabled .Values.multitenancy.createRoles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "admitd.metadata" (dict "name" "llmkube-tenant") | nindent 2 }}
rules:
  - apiGroups: [inference.llmkube.dev]
    resources: [models, inferenceservices, inferenceservices/scale]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [serving.kserve.io]
    resources: [inferenceservices, llminferenceservices, llminferenceserviceconfigs, servingruntimes, inferencegraphs]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [finops.infercost.ai]
    resources: [tokenbudgets, usagereports]
    verbs: [get, list, watch]
  - apiGroups: [admitd.dev]
    resources: [appliedgpuquotas]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "admitd.metadata" (dict "name" "llmkube-tenant-admin") | nindent 2 }}
rules:
  - apiGroups: [inference.llmkube.dev]
    resources: [models, inferenceservices, inferenceservices/scale, gpuquotas]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [serving.kserve.io]
    resources: [inferenceservices, llminferenceservices, llminferenceserviceconfigs, servingruntimes, inferencegraphs]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [finops.infercost.ai]
    resources: [tokenbudgets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [finops.infercost.ai]
    resources: [usagereports]
    verbs: [get, list, watch]
  - apiGroups: [admitd.dev]
    resources: [appliedgpuquotas]
    verbs: [get, list, watch]
{{- end }}
