{{- $name := include "adapter.name" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "adapter.selector" . | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "adapter.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "adapter.selector" . | nindent 8 }}
        {{- range $key, $value := .Values.podLabels }}
        {{ quote $key }}: {{ quote $value }}
        {{- end }}
      annotations:
        {{- if .Values.trial }}
        # It must keep no node from the autoscaler that is there, and set off no alert.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
        {{- else }}
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        kubectl.kubernetes.io/default-container: adapter
        prometheus.io/scrape: "true"
        prometheus.io/port: "8087"
        checksum/scheduler-config: {{ include "adapter.schedulerConfig" . | sha256sum }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "adapter.podSettings" . | nindent 6 }}
      containers:
        - name: adapter
          image: {{ include "adapter.image" . }}
          args:
            - serve
            - --in-cluster
            - --file=/etc/autoscaler-adapter/config.yaml
            {{- if .Values.inputManifest }}
            - --file=/etc/autoscaler-adapter/manifest.yaml
            {{- end }}
            {{- if .Values.inputSecret }}
            - --file=/etc/autoscaler-adapter-secret/input.yaml
            {{- end }}
            - --listen=127.0.0.1:8086
            - --http-listen=0.0.0.0:8087
            - --log-format=json
            {{- with include "adapter.statusPort" . }}
            - --status-listen=127.0.0.1:{{ . }}
            {{- end }}
            {{- if .Values.trial }}
            - --dry-run
            {{- end }}
            {{- range .Values.adapter.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{ toJson .Values.adapter.env }}
          envFrom: {{ toJson .Values.adapter.envFrom }}
          ports:
            - {name: http, containerPort: 8087}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.adapter.resources }}
          securityContext:
            {{- include "adapter.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: input, mountPath: /etc/autoscaler-adapter, readOnly: true}
            {{- if .Values.inputSecret }}
            - {name: secret, mountPath: /etc/autoscaler-adapter-secret, readOnly: true}
            {{- end }}
            {{- if .Values.adapter.secret }}
            - {name: cloud, mountPath: /etc/cloud-provider, readOnly: true}
            {{- end }}
        {{- if not .Values.trial }}
        - name: cluster-autoscaler
          image: {{ .Values.autoscaler.image.repository }}:{{ include "adapter.autoscalerTag" . }}
          command: [/cluster-autoscaler]
          args:
            - --cloud-provider=externalgrpc
            - --cloud-config=/etc/cluster-autoscaler/cloud-config.yaml
            - --enforce-node-group-min-size=true
            - --frequent-loops-enabled=true
            - --ignore-daemonsets-utilization=true
            - --expander={{ .Values.autoscaler.expander }}
            - --namespace={{ .Release.Namespace }}
            {{- if (.Values.config.consolidation | default dict).replace }}
            - --scale-down-gpu-utilization-threshold=1
            - --scale-down-unneeded-time=15s
            - --scale-down-delay-after-add=0s
            - --unremovable-node-recheck-timeout=60s
            - --max-drain-parallelism=4
            {{- end }}
            {{- with .Values.config.maxNodesTotal }}
            - --max-nodes-total={{ int64 . }}
            {{- end }}
            {{- if not (kindIs "invalid" .Values.config.expendablePodsPriorityCutoff) }}
            - --expendable-pods-priority-cutoff={{ int64 .Values.config.expendablePodsPriorityCutoff }}
            {{- end }}
            {{- with .Values.config.newPodScaleUpDelay }}
            - --new-pod-scale-up-delay={{ . }}
            {{- end }}
            {{- $minor := include "adapter.autoscalerMinor" . | int }}
            {{- range $key, $each := .Files.Get "flags.yaml" | fromYaml }}
            {{- $given := index $.Values.config $key }}
            {{- range kindIs "slice" $given | ternary $given (list $given) }}
            {{- if not (kindIs "invalid" .) }}
            {{- if lt $minor (int $each.since) }}
            {{- fail (printf "config.%s needs --%s, which the cluster-autoscaler has from 1.%v, and this one is 1.%d. Remove the key, or set autoscaler.image.tag" $key $each.flag $each.since $minor) }}
            {{- end }}
            - {{ printf "--%s=%v" $each.flag . | quote }}
            {{- end }}
            {{- end }}
            {{- end }}
            - --scheduler-config-file=/etc/cluster-autoscaler/scheduler.yaml
            {{- range .Values.autoscaler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: autoscaler, containerPort: 8085}
          livenessProbe:
            httpGet: {path: /health-check, port: autoscaler}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.autoscaler.resources }}
          securityContext:
            {{- include "adapter.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: autoscaler, mountPath: /etc/cluster-autoscaler, readOnly: true}
        {{- end }}
        {{- if include "adapter.upstreamAddress" . }}
        - name: provider
          image: {{ quote .Values.upstream.image }}
          command: {{ toJson .Values.upstream.command }}
          args: {{ append .Values.upstream.args (print "--address=" (include "adapter.upstreamAddress" .)) | toJson }}
          env: {{ toJson .Values.upstream.env }}
          envFrom: {{ toJson .Values.upstream.envFrom }}
          resources: {{ toJson .Values.upstream.resources }}
          securityContext:
            {{- include "adapter.containerSecurity" . | nindent 12 }}
          {{- if .Values.upstream.secret }}
          volumeMounts:
            - {name: provider, mountPath: /etc/cloud-provider, readOnly: true}
          {{- end }}
        {{- end }}
      volumes:
        {{- with .Values.adapter.secret }}
        - name: cloud
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with and (not .Values.trial) .Values.upstream.secret }}
        - name: provider
          secret: {secretName: {{ quote . }}}
        {{- end }}
        - name: input
          configMap: {name: {{ $name }}-input}
        {{- if not .Values.trial }}
        - name: autoscaler
          configMap: {name: {{ $name }}-autoscaler}
        {{- end }}
        {{- with .Values.inputSecret }}
        - name: secret
          secret: {secretName: {{ quote . }}}
        {{- end }}
