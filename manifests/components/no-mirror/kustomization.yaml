# For a Config with `mirror: false`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: autoscaler-adapter-autoscaler
    namespace: kube-system
    behavior: merge
    files: [scheduler.yaml]
patches:
  - target: {kind: Deployment, name: autoscaler-adapter}
    patch: |
      - {op: test, path: /spec/template/spec/containers/1/name, value: cluster-autoscaler}
      - op: add
        path: /spec/template/spec/containers/1/args/-
        value: --scheduler-config-file=/etc/cluster-autoscaler/scheduler.yaml
