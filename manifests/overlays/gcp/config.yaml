apiVersion: autoscaler-adapter/v1
kind: Config
discovery:
  - type: gcp-instance-group
    project: my-project
    zone: us-central1-a
    namePrefix: my-cluster-
    minSize: 0
    maxSize: 10
