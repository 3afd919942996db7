apiVersion: autoscaler-adapter/v1
kind: Config
mirror: false # goes with the component no-mirror in kustomization.yaml
discovery:
  - type: gcp-instance-group
    project: my-project
    zone: us-central1-a
    namePrefix: my-cluster-
    minSize: 0
    maxSize: 10
