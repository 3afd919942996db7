# Runs in Claudie's management cluster, once for each cluster that it scales.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
namespace: claudie
nameSuffix: -my-cluster
images:
  - name: autoscaler-adapter
    newName: registry.example.com/autoscaler-adapter # where you pushed the image
  - name: registry.k8s.io/autoscaling/cluster-autoscaler
    newTag: v1.34.6 # the cluster's minor version
configMapGenerator:
  - name: autoscaler-adapter-input
    namespace: kube-system
    behavior: replace
    files: [config.yaml]
    options: {disableNameSuffixHash: true}
labels:
  - pairs: {app.kubernetes.io/instance: my-cluster}
    includeSelectors: true
patches:
  - path: deployment.yaml
  # Both containers use the workload cluster's kubeconfig, and need no rights where they run.
  - target: {group: rbac.authorization.k8s.io}
    patch: |
      $patch: delete
      kind: any
      metadata: {name: any}
  - target: {kind: Deployment, name: autoscaler-adapter}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/args/1, value: --in-cluster}
      - {op: remove, path: /spec/template/spec/containers/0/args/1}
      - op: add
        path: /spec/template/spec/containers/1/args/-
        value: --kubeconfig=/etc/workload-cluster/kubeconfig
