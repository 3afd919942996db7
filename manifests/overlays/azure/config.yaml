apiVersion: autoscaler-adapter/v1
kind: Config
mirror: false # goes with the component no-mirror in kustomization.yaml
discovery:
  - type: azure-scale-set
    resourceGroup: my-group # on AKS, the node resource group
    tags:
      cluster-autoscaler-enabled: "true"
      cluster-autoscaler-name: my-cluster
