{{- /*
RBAC cannot limit the type of a Secret. One of the type service-account-token is filled with a token for any
ServiceAccount that it names, so whoever may create it in kube-system owns the cluster.
*/}}
{{- $features := include "admitd.features" . | fromJsonArray }}
{{- $allowed := list "object.type == 'Opaque'" }}
{{- if has "reconciler/nim" $features }}
{{- $allowed = append $allowed "object.type == 'kubernetes.io/dockerconfigjson'" }}
{{- end }}
{{- if has "reconciler/cluster-import" $features }}
{{- $allowed = append $allowed "object.type == 'auto-import/rosa'" }}
{{- end }}
{{- if has "reconciler/keda-auth" $features }}
{{- $allowed = append $allowed "object.type == 'kubernetes.io/service-account-token' && variables.account == 'inference-prometheus-auth'" }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "admitd.metadata" (dict "name" "admitd-secrets") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: by-admitd
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:admitd'
    - name: outside-its-namespace
      expression: request.namespace != '{{ .Release.Namespace }}'
    # The type of a stored Secret cannot change, but the account of a token can.
    - name: new-or-token
      expression: request.operation == 'CREATE' || object.type == 'kubernetes.io/service-account-token'
  variables:
    - name: account
      expression: object.metadata.?annotations[?'kubernetes.io/service-account.name'].orValue('')
  validations:
    - expression: {{ join " || " $allowed | quote }}
      message: outside its own namespace, admitd may not write a Secret of this type
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "admitd.metadata" (dict "name" "admitd-secrets") | nindent 2 }}
spec:
  policyName: admitd-secrets
  validationActions: [Deny]
