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

{{- define "adapter.image" -}}
{{ .Values.adapter.image.repository }}:{{ .Values.adapter.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* The autoscaler's minor version: that of its tag, else the cluster's. 1.30 has every flag that we always pass. */}}
{{- define "adapter.autoscalerMinor" -}}
{{- $named := regexFind `(^|[^0-9.])1\.[0-9]+` (toString .Values.autoscaler.image.tag) | regexFind `[0-9]+$` }}
{{- $named | default (max 30 (semver .Capabilities.KubeVersion.Version).Minor) }}
{{- end }}

{{/* The tag in the values, else the newest patch release that we know of the cluster's minor version. */}}
{{- define "adapter.autoscalerTag" -}}
{{- $minor := include "adapter.autoscalerMinor" . }}
{{- $patch := get (dict "34" "6" "35" "2" "36" "1") $minor | default "0" }}
{{- .Values.autoscaler.image.tag | default (printf "v1.%s.%s" $minor $patch) }}
{{- end }}

{{/* What the adapter's pod and the clean-up's pod share: where they run, and as whom. */}}
{{- define "adapter.podSettings" -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) }}
{{- $node := $affinity.nodeAffinity | default dict }}
{{- $key := "preferredDuringSchedulingIgnoredDuringExecution" }}
{{- $_ := set $node $key (append (get $node $key | default list) (.Files.Get "no-gpu.yaml" | fromYaml)) -}}
affinity: {{ set $affinity "nodeAffinity" $node | toJson }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- if not .Values.trial }}
priorityClassName: {{ .Values.priorityClassName | quote }}
{{- end }}
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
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

{{/* Empty without an upstream provider. */}}
{{- define "adapter.upstreamAddress" -}}
{{- if and .Values.upstream.image (not .Values.trial) }}127.0.0.1:8088{{ end }}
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

{{/* A role and its binding. Takes root, suffix, rules (a file), for a Role namespace, and for a hook account and annotations. */}}
{{- define "adapter.grant" -}}
{{- $name := print (include "adapter.name" .root) .suffix }}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{- $metadata := merge (dict "name" $name) (pick . "namespace" "annotations") }}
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
    name: {{ .account | default (include "adapter.name" .root) }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
