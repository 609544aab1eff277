{{/* The mode of a policy; the strictest, if it differs by namespace. YAML reads a bare `off` as false. */}}
{{- define "admitd.mode" -}}
{{- $own := get (.config.policies | default dict) .id | default dict }}
{{- $used := list (dig "mode" (dig "defaultMode" "enforce" .config) $own) }}
{{- range concat ($own.modes | default list) (ternary list (.config.modes | default list) (hasKey $own "mode")) }}
{{- $used = append $used .mode }}
{{- end }}
{{- $strictest := "off" }}
{{- range list "audit" "warn" "enforce" }}{{ if has . $used }}{{ $strictest = . }}{{ end }}{{ end }}
{{- $strictest }}
{{- end }}

{{/*
The features that are on, by their keys in files/rbac.yaml, which `admitd print rbac` generates.
A test holds the result against what that command prints for the same config.
*/}}
{{- define "admitd.features" -}}
{{- $config := include "admitd.config" . | fromYaml }}
{{- $all := .Files.Get "files/rbac.yaml" | fromYaml }}
{{- $settings := $config.policies | default dict }}
{{- $workloads := dig "workloads" (list "*") (get $settings "gpu-quota" | default dict) }}
{{- $countsPods := or (has "pods" $workloads) (has "*" $workloads) }}
{{- $on := list "always" }}
{{- if not (include "admitd.tlsSecret" .) }}{{ $on = append $on "managed-tls" }}{{ end }}
{{- if include "admitd.servingPort" . }}{{ $on = append $on "serving-api" }}{{ end }}
{{- if ne (toString $config.events) "false" }}{{ $on = append $on "events" }}{{ end }}
{{- /* To judge a /scale, a rule may have to read its object. */}}
{{- range $rule := $config.rules }}
  {{- range $feature, $_ := $all }}
    {{- $named := or $rule.match.podTemplates (has (base $feature) ($rule.match.resources | default list)) }}
    {{- if and (hasPrefix "scaled/" $feature) $named (or $rule.cel $rule.schema) }}{{ $on = append $on $feature }}{{ end }}
  {{- end }}
{{- end }}
{{- range $feature, $about := $all }}
  {{- $id := base $feature }}
  {{- $wanted := false }}
  {{- if hasPrefix "policy/" $feature }}
    {{- $wanted = ne "off" (include "admitd.mode" (dict "config" $config "id" $id)) }}
  {{- else if hasPrefix "reconciler/" $feature }}
    {{- $mode := include "admitd.mode" (dict "config" $config "id" ($about.follows | default "")) }}
    {{- $follows := and (hasKey $about "follows") (has $mode $about.inModes) (or $countsPods (not $about.withPods)) }}
    {{- $wanted = dig "enabled" $follows (get ($config.reconcilers | default dict) $id | default dict) }}
  {{- end }}
  {{- if $wanted }}{{ $on = append $on $feature }}{{ end }}
{{- end }}
{{- if and (has "reconciler/gpu-activity" $on) (dig "gpu-activity" "allowStop" false ($config.reconcilers | default dict)) }}
  {{- $on = append $on "stop-idle" }}
{{- end }}
{{- if and (has "policy/ray-tls" $on) (not (get (get $settings "ray-tls" | default dict) "image")) }}
  {{- $on = append $on "ray-tls-image-lookup" }}
{{- end }}
{{- if or (has "policy/gpu-quota" $on) (has "reconciler/gpu-quota-status" $on) (has "reconciler/gpu-usage" $on) }}
  {{- range $feature, $_ := $all }}
    {{- $named := has (base $feature) $workloads }}
    {{- if and (hasPrefix "workload/" $feature) (or $named (has "*" $workloads)) }}
      {{- $on = append $on $feature }}
    {{- else if and (hasPrefix "workload-beside-pods/" $feature) $named (has "pods" $workloads) }}
      {{- $on = append $on $feature }}
    {{- end }}
  {{- end }}
  {{- $on = append $on "own-kinds" }}
{{- end }}
{{- toJson $on }}
{{- end }}

{{/* The feature that reads the kinds of workload that the config describes. */}}
{{- define "admitd.ownKinds" -}}
{{- $quota := get (.Values.config.policies | default dict) "gpu-quota" | default dict }}
{{- $read := list "get" "list" "watch" }}
{{- $rules := list }}
{{- range $quota.kinds }}
  {{- $name := splitn "." 2 .resource }}
  {{- $rules = append $rules (dict "apiGroups" (list $name._1) "resources" (list $name._0) "verbs" $read) }}
  {{- $crd := dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") }}
  {{- $rules = append $rules (merge $crd (dict "resourceNames" (list .resource) "verbs" $read)) }}
{{- end }}
{{- toJson (dict "cluster" $rules "namespace" list) }}
{{- end }}

{{/* The rules of the features that are on, in the scope `cluster` or `namespace`. */}}
{{- define "admitd.rules" -}}
{{- $all := .root.Files.Get "files/rbac.yaml" | fromYaml }}
{{- $rules := list }}
{{- $_ := set $all "own-kinds" (include "admitd.ownKinds" .root | fromJson) }}
{{- range include "admitd.features" .root | fromJsonArray }}
{{- $rules = concat $rules (get (get $all .) $.scope) }}
{{- end }}
{{- range uniq $rules }}
- {{ toJson . }}
{{- end }}
{{- end }}
