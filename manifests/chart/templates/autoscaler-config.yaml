{{- if not .Values.trial -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "adapter.name" . }}-autoscaler
  namespace: {{ .Release.Namespace | quote }}
data:
  cloud-config.yaml: |
    address: 127.0.0.1:8086
  scheduler.yaml: |
    {{- include "adapter.schedulerConfig" . | nindent 4 }}
{{- end }}
