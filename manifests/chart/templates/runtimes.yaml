{{- /* The catalogue is read as data and never passed to `tpl`, so KServe's placeholders stay. */}}
{{- /* After `--reuse-values` from a release that had no runtimes, the defaults are absent. */}}
{{- $values := .Values.runtimes | default dict }}
{{- $kind := $values.kind | default "ClusterServingRuntime" }}
{{- $namespace := $values.namespace | default .Release.Namespace }}
{{- $install := $values.install | default list }}
{{- $images := $values.images | default dict }}
{{- $catalogue := .Files.Get "files/runtimes.yaml" | fromYaml }}

{{- range concat $install (keys $images) }}
{{- if not (hasKey $catalogue .) }}
{{- fail (printf "runtimes: unknown runtime %q; choose from %s" . (keys $catalogue | sortAlpha | join ", ")) }}
{{- end }}
{{- end }}

{{- range $name := $install }}
{{- $object := get $catalogue $name }}
{{- $runtime := first $object.objects }}
{{- with $image := get $images $name }}
{{- range concat $runtime.spec.containers (dig "workerSpec" "containers" list $runtime.spec) }}
{{- $_ := set . "image" $image }}
{{- end }}
{{- end }}
{{- if ne $kind "Template" }}
{{- $object = set $runtime "kind" $kind }}
{{- end }}
{{- if ne $kind "ClusterServingRuntime" }}
{{- $_ := set $object.metadata "namespace" $namespace }}
{{- end }}
{{- /* Services go on naming a runtime after the chart has gone. */}}
{{- $_ := set $object.metadata "annotations" (merge (include "admitd.kept" $ | fromYaml) ($object.metadata.annotations | default dict)) }}
---
{{ toYaml $object }}
{{- end }}
