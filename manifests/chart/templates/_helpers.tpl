{{- define "adapter.name" -}}
{{- if contains .Chart.Name .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-{{ .Chart.Name }}{{ end }}
{{- if .Values.trial }}-trial{{ end }}
{{- end }}

{{- define "adapter.stateNamespace" -}}
{{ .Values.config.stateNamespace | default .Release.Namespace }}
{{- end }}

{{/* A kustomize install selects its pods by the name alone, so a trial has another. */}}
{{- define "adapter.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}{{ if .Values.trial }}-trial{{ end }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "adapter.withoutMirror" -}}
{{- if eq (toString .Values.config.mirror) "false" }}true{{ end }}
{{- end }}

{{/* scheduler.yaml, with the renamed resources. Volcano's device plugin advertises its memory and cores. */}}
{{- define "adapter.schedulerConfig" -}}
{{- $file := .Files.Get "scheduler.yaml" | fromYaml }}
{{- $args := (first (first $file.profiles).pluginConfig).args }}
{{- $names := concat $args.ignoredResources (.Values.autoscaler.ignoredResources | default list) }}
{{- $global := .Values.config.sharing | default dict }}
{{- $sections := list $global }}
{{- range .Values.config.pools }}
{{- $sections = append $sections (merge dict (get (. | default dict) "sharing" | default dict) $global) }}
{{- end }}
{{- range $sections }}
{{- $names = append $names .resourceMemoryPercentageName }}
{{- if ne (toString .mode) "volcano" }}
{{- $names = concat $names (list .resourceMemoryName .resourceCoreName .resourcePriorityName) }}
{{- end }}
{{- end }}
{{- $_ := set $args "ignoredResources" ($names | compact | uniq) }}
{{- toYaml $file }}
{{- end }}

{{/* Empty without an upstream provider. An upgrade with --reuse-values may lack the whole key. */}}
{{- define "adapter.upstreamAddress" -}}
{{- if and (.Values.upstream).image (not .Values.trial) }}127.0.0.1:8088{{ end }}
{{- end }}

{{- define "adapter.statusPort" -}}
{{- if or .Values.trial .Values.statusPage }}8089{{ end }}
{{- end }}

{{/* Takes a file of rules, and gives them with only the verbs that read. */}}
{{- define "adapter.readOnly" -}}
{{- $rules := list }}
{{- range $rule := fromYamlArray . }}
{{- $verbs := list }}
{{- range $rule.verbs }}
{{- if has . (list "get" "list" "watch") }}{{ $verbs = append $verbs . }}{{ end }}
{{- end }}
{{- if $verbs }}{{ $rules = append $rules (set $rule "verbs" $verbs) }}{{ end }}
{{- end }}
{{- toYaml $rules }}
{{- end }}

{{- define "adapter.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* A role and its binding to the pod's account. Takes root, suffix, rules (a file) and, for a Role, namespace. */}}
{{- define "adapter.grant" -}}
{{- $name := print (include "adapter.name" .root) .suffix }}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{- $metadata := merge (dict "name" $name) (pick . "namespace") }}
{{- $rules := .root.Files.Get (print "rules/" .rules ".yaml") | trim }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules:
{{ if .root.Values.trial }}{{ include "adapter.readOnly" $rules }}{{ else }}{{ $rules }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "adapter.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
