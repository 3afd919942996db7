apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
resources:
  - rbac.yaml
  - autoscaler-rbac.yaml
  - deployment.yaml
configMapGenerator:
  # The adapter loads an edit while it runs, so this name stays fixed and the pod is not replaced.
  - name: autoscaler-adapter-input
    namespace: kube-system
    files: [config.yaml]
    options: {disableNameSuffixHash: true}
  - name: autoscaler-adapter-autoscaler
    namespace: kube-system
    files: [cloud-config.yaml, scheduler.yaml]
