apiVersion: apps/v1
kind: Deployment
metadata:
  name: autoscaler-adapter
  namespace: kube-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: autoscaler-adapter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: autoscaler-adapter
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        kubectl.kubernetes.io/default-container: adapter
        prometheus.io/scrape: "true"
        prometheus.io/port: "8087"
    spec:
      serviceAccountName: autoscaler-adapter
      priorityClassName: system-cluster-critical
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            # Off GPU nodes where there are others, as this pod keeps its node from being removed.
            - weight: 100
              preference:
                matchExpressions:
                  - {key: claudie.io/gpu-node, operator: DoesNotExist}
                  - {key: gpu, operator: NotIn, values: ["on", "true"]}
                  - {key: nvidia.com/gpu.present, operator: NotIn, values: ["true"]}
                  - {key: nvidia.com/gpu.product, operator: DoesNotExist}
                  - {key: feature.node.kubernetes.io/pci-10de.present, operator: DoesNotExist}
                  - {key: k8s.amazonaws.com/accelerator, operator: DoesNotExist}
                  - {key: cloud.google.com/gke-accelerator, operator: DoesNotExist}
                  - {key: kubernetes.azure.com/accelerator, operator: DoesNotExist}
                  - {key: cluster-api/accelerator, operator: DoesNotExist}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: adapter
          image: autoscaler-adapter:0.1.0
          args:
            - serve
            - --in-cluster
            - --file=/etc/autoscaler-adapter/config.yaml
            - --listen=127.0.0.1:8086
            - --http-listen=0.0.0.0:8087
            - --log-format=json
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
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: input, mountPath: /etc/autoscaler-adapter, readOnly: true}
        - name: cluster-autoscaler
          image: registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.6
          command: [/cluster-autoscaler]
          args:
            - --cloud-provider=externalgrpc
            - --cloud-config=/etc/cluster-autoscaler/cloud-config.yaml
            # Steering asks for nodes by raising a pool's minimum.
            - --enforce-node-group-min-size=true
            - --frequent-loops-enabled=true
            - --ignore-daemonsets-utilization=true
            - --expander=least-waste
            - --scheduler-config-file=/etc/cluster-autoscaler/scheduler.yaml
          ports:
            - {name: autoscaler, containerPort: 8085}
          livenessProbe:
            httpGet: {path: /health-check, port: autoscaler}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 600Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: autoscaler, mountPath: /etc/cluster-autoscaler, readOnly: true}
      volumes:
        - name: input
          configMap: {name: autoscaler-adapter-input}
        - name: autoscaler
          configMap: {name: autoscaler-adapter-autoscaler}
