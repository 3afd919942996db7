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
  - patch: |
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: autoscaler-adapter
        namespace: kube-system
        annotations:
          azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000000
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: autoscaler-adapter
        namespace: kube-system
      spec:
        template:
          metadata:
            labels:
              azure.workload.identity/use: "true" # remove it to sign in another way
          spec:
            containers:
              - name: adapter
                env:
                  - {name: ARM_SUBSCRIPTION_ID, value: 00000000-0000-0000-0000-000000000000}
