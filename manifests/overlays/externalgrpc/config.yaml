apiVersion: autoscaler-adapter/v1
kind: Config
mirror: false # goes with the component no-mirror in kustomization.yaml
discovery:
  - type: externalgrpc
    address: 127.0.0.1:8088
