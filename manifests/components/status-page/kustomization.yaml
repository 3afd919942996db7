# Serves the status page on loopback in the pod, for `kubectl port-forward`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: autoscaler-adapter}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/name, value: adapter}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--status-listen=127.0.0.1:8089"}
