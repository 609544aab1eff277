{{- if .Values.tls.certManager.enabled }}
{{- $namespace := .Release.Namespace }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "admitd.metadata" (dict "namespace" $namespace) | nindent 2 }}
spec:
  secretName: {{ include "admitd.tlsSecret" . }}
  dnsNames: [admitd.{{ $namespace }}.svc]
  privateKey: {algorithm: ECDSA}
  issuerRef: {{ .Values.tls.certManager.issuerRef | default (dict "name" "admitd-ca") | toJson }}
{{- if not .Values.tls.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "admitd.metadata" (dict "name" "admitd-self-signed" "namespace" $namespace) | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "admitd.metadata" (dict "name" "admitd-ca" "namespace" $namespace) | nindent 2 }}
spec:
  isCA: true
  commonName: admitd CA
  secretName: admitd-ca
  duration: 43800h
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: admitd-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "admitd.metadata" (dict "name" "admitd-ca" "namespace" $namespace) | nindent 2 }}
spec:
  ca: {secretName: admitd-ca}
{{- end }}
{{- end }}
