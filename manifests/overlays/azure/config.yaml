apiVersion: autoscaler-adapter/v1
kind: Config
discovery:
  - type: azure-scale-set
    resourceGroup: my-group # on AKS, the node resource group
    tags:
      cluster-autoscaler-enabled: "true"
      cluster-autoscaler-name: my-cluster
