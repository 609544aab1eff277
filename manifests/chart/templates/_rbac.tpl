{{/* The mode of a policy. YAML reads a bare `off` as false. */}}
{{- define "admitd.mode" -}}
{{- $own := get (.config.policies | default dict) .id | default dict }}
{{- dig "mode" (dig "defaultMode" "enforce" .config) $own | default "off" }}
{{- end }}

{{/*
The features that are on, by their keys in files/rbac.yaml, which `admitd print rbac` generates.
A test holds the result against what that command prints for the same config.
*/}}
{{- define "admitd.features" -}}
{{- $config := include "admitd.config" . | fromYaml }}
{{- $all := .Files.Get "files/rbac.yaml" | fromYaml }}
{{- $on := list "always" }}
{{- if not (include "admitd.tlsSecret" .) }}{{ $on = append $on "managed-tls" }}{{ end }}
{{- if include "admitd.servingPort" . }}{{ $on = append $on "serving-api" }}{{ end }}
{{- range $feature, $about := $all }}
  {{- $id := base $feature }}
  {{- $wanted := false }}
  {{- if hasPrefix "policy/" $feature }}
    {{- $wanted = ne "off" (include "admitd.mode" (dict "config" $config "id" $id)) }}
  {{- else if hasPrefix "reconciler/" $feature }}
    {{- $mode := include "admitd.mode" (dict "config" $config "id" ($about.follows | default "")) }}
    {{- $follows := and (hasKey $about "follows") (has $mode $about.inModes) }}
    {{- $wanted = dig "enabled" $follows (get ($config.reconcilers | default dict) $id | default dict) }}
  {{- end }}
  {{- if $wanted }}{{ $on = append $on $feature }}{{ end }}
{{- end }}
{{- $settings := $config.policies | default dict }}
{{- if and (has "policy/ray-tls" $on) (not (get (get $settings "ray-tls" | default dict) "image")) }}
  {{- $on = append $on "ray-tls-image-lookup" }}
{{- end }}
{{- if or (has "policy/gpu-quota" $on) (has "reconciler/gpu-quota-status" $on) }}
  {{- $quota := get $settings "gpu-quota" | default dict }}
  {{- range $feature, $_ := $all }}
    {{- if and (hasPrefix "workload/" $feature) (has (base $feature) (dig "workloads" (list (base $feature)) $quota)) }}
      {{- $on = append $on $feature }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $on }}
{{- end }}

{{/* The rules of the features that are on, in the scope `cluster` or `namespace`. */}}
{{- define "admitd.rules" -}}
{{- $all := .root.Files.Get "files/rbac.yaml" | fromYaml }}
{{- $rules := list }}
{{- range include "admitd.features" .root | fromJsonArray }}
{{- $rules = concat $rules (get (get $all .) $.scope) }}
{{- end }}
{{- range uniq $rules }}
- {{ toJson . }}
{{- end }}
{{- end }}
