apiVersion: autoscaler-adapter/v1
kind: Config
discovery:
  - type: cluster-api
    namespace: default
    clusterName: my-cluster
