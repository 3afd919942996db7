{{- $fixed := dict "apiVersion" "autoscaler-adapter/v1" "kind" "Config" "stateNamespace" (include "adapter.stateNamespace" .) -}}
{{- with include "adapter.upstreamAddress" . -}}
{{- $_ := set $fixed "discovery" (append ($.Values.config.discovery | default list) (dict "type" "externalgrpc" "address" .)) -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "adapter.name" . }}-input
  namespace: {{ .Release.Namespace | quote }}
data:
  config.yaml: |
    {{- toYaml (mergeOverwrite (deepCopy .Values.config) $fixed) | nindent 4 }}
  {{- with .Values.inputManifest }}
  manifest.yaml: {{ toJson . }}
  {{- end }}
