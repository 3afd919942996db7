{{- /* Runs after `helm uninstall` has deleted the rest, so it needs an account of its own. A trial wrote nothing. */ -}}
{{- if not .Values.trial -}}
{{- $name := print (include "adapter.name" . | trunc 55 | trimSuffix "-") "-cleanup" -}}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
{{- $grant := dict "root" . "suffix" "-cleanup" "account" $name "annotations" $hook -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ toJson $hook }}
{{ include "adapter.grant" (set $grant "rules" "cleanup-cluster") }}
{{ include "adapter.grant" (set (set $grant "rules" "adapter-state") "namespace" (include "adapter.stateNamespace" .)) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "adapter.podSettings" . | nindent 6 }}
      containers:
        - name: cleanup
          image: {{ include "adapter.image" . }}
          args:
            - cleanup
            - --in-cluster
            - --state-namespace={{ include "adapter.stateNamespace" . }}
          resources: {{ toJson .Values.adapter.resources }}
          securityContext:
            {{- include "adapter.containerSecurity" . | nindent 12 }}
{{- end }}
