{{/* A cluster has one admitd, so names do not depend on the release. */}}
{{- define "admitd.metadata" -}}
name: {{ .name | default "admitd" }}
{{- if .namespace }}
namespace: {{ .namespace }}
{{- end }}
labels:
  app.kubernetes.io/name: admitd
  {{- with .labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* The annotations of an object that neither Helm nor Argo CD may delete. */}}
{{- define "admitd.kept" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}

{{/* The config file: `config`, with the quota feature off unless multitenancy is on. */}}
{{- define "admitd.config" -}}
{{- $config := deepCopy .Values.config }}
{{- if not .Values.multitenancy.enabled }}
{{- $off := dict "gpu-quota" (dict "mode" "off") "gpu-quota-spec" (dict "mode" "off") "gpu-sharing" (dict "mode" "off") }}
{{- $config = mergeOverwrite $config (dict "policies" $off "reconcilers" (dict "gpu-quota-status" (dict "enabled" false))) }}
{{- range $id, $_ := $off }}{{ $_ := unset (get $config.policies $id) "modes" }}{{ end }}
{{- with get $config.reconcilers "gpu-usage" }}{{ $_ := set . "enabled" false }}{{ end }}
{{- end }}
{{- with .Values.multitenancy.podFailurePolicy }}
{{- $config = mergeOverwrite $config (dict "policies" (dict "gpu-quota" (dict "podFailurePolicy" .))) }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* The Secret with a supplied certificate; empty if admitd keeps its own. */}}
{{- define "admitd.tlsSecret" -}}
{{- .Values.tls.secretName | default (ternary "admitd-serving" "" .Values.tls.certManager.enabled) }}
{{- end }}

{{/* The port of the serving API; empty if that is off. */}}
{{- define "admitd.servingPort" -}}
{{- $api := .Values.config.servingApi | default dict }}
{{- if $api.enabled }}{{ $api.listen | default ":8444" | splitList ":" | last }}{{ end }}
{{- end }}
