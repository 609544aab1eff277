{{- /* Helm upgrades no CRD in crds/. Deleting one would delete all its objects, so nothing here ever does. */}}
{{- if .Values.multitenancy.enabled }}
{{- $files := list "files/crds.yaml" }}
{{- /*
The GPUQuota CRD is left out where it is LLMKube's. Helm can look that up. `helm template`, and so Argo CD, cannot, and
goes by LLMKube's Models: by GPUQuotas alone, the CRD would leave the chart as soon as the chart had made it.
*/}}
{{- $has := .Capabilities.APIVersions }}
{{- $isLlmKubes := and ($has.Has "inference.llmkube.dev/v1alpha1/GPUQuota") ($has.Has "inference.llmkube.dev/v1alpha1/Model") }}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "gpuquotas.inference.llmkube.dev" }}
{{- $annotations := .metadata.annotations | default dict }}
{{- $release := list (get $annotations "meta.helm.sh/release-namespace") (get $annotations "meta.helm.sh/release-name") }}
{{- $isLlmKubes = not (deepEqual $release (list $.Release.Namespace $.Release.Name)) }}
{{- end }}
{{- if not $isLlmKubes }}
{{- $files = append $files "files/gpuquota-crd.yaml" }}
{{- end }}
{{- range $files }}
{{- range $.Files.Get . | splitList "\n---\n" | rest }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata "annotations" (include "admitd.kept" $ | fromYaml) }}
{{- $_ := set $crd.metadata.annotations "argocd.argoproj.io/compare-options" "IgnoreExtraneous" }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
