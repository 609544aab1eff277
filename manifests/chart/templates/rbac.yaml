apiVersion: v1
kind: ServiceAccount
metadata: {{- include "admitd.metadata" (dict "namespace" .Release.Namespace) | nindent 2 }}
{{- range $kind, $scope := dict "ClusterRole" "cluster" "Role" "namespace" }}
{{- $metadata := include "admitd.metadata" (dict "namespace" (ternary $.Release.Namespace "" (eq $kind "Role"))) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- $metadata | nindent 2 }}
rules: {{- include "admitd.rules" (dict "root" $ "scope" $scope) | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: admitd}
subjects:
  - {kind: ServiceAccount, name: admitd, namespace: {{ $.Release.Namespace }}}
{{- end }}
