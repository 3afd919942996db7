apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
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
patches:
  - target: {kind: Deployment, name: autoscaler-adapter}
    path: provider.yaml
