apiVersion: autoscaler-adapter/v1
kind: Config
mirror: false # goes with the component no-mirror in kustomization.yaml
discovery:
  - type: cluster-api
    namespace: default
    clusterName: my-cluster
