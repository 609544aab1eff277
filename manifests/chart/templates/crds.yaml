{{- /* Helm upgrades no CRD in crds/. Deleting one would delete all its objects, so nothing here ever does. */}}
{{- if .Values.multitenancy.enabled }}
{{- $kept := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- range .Files.Get "files/crds.yaml" | splitList "\n---\n" | rest }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata "annotations" $kept }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
