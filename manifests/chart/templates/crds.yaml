{{- /* Helm upgrades no CRD in crds/. Deleting one would delete all its objects, so nothing here ever does. */}}
{{- if .Values.multitenancy.enabled }}
{{- $kept := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $files := list "files/crds.yaml" }}
{{- /* One that is there already may be LLMKube's. */}}
{{- if not (.Capabilities.APIVersions.Has "inference.llmkube.dev/v1alpha1/GPUQuota") }}
{{- $files = append $files "files/gpuquota-crd.yaml" }}
{{- end }}
{{- range $files }}
{{- range $.Files.Get . | splitList "\n---\n" | rest }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata "annotations" $kept }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
