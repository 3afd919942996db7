apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "adapter.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{ include "adapter.grant" (dict "root" . "suffix" "" "rules" "adapter-cluster") }}
{{- if not .Values.trial }}
{{ include "adapter.grant" (dict "root" . "suffix" "" "rules" "adapter-state" "namespace" (include "adapter.stateNamespace" .)) }}
{{ include "adapter.grant" (dict "root" . "suffix" "-autoscaler" "rules" "autoscaler-cluster") }}
{{ include "adapter.grant" (dict "root" . "suffix" "-autoscaler" "rules" "autoscaler-state" "namespace" .Release.Namespace) }}
{{- end }}
{{- range .Values.clusterApiNamespaces }}
{{ include "adapter.grant" (dict "root" $ "suffix" "-cluster-api" "rules" "cluster-api" "namespace" .) }}
{{- end }}
