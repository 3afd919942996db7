apiVersion: autoscaler-adapter/v1
kind: Config
discovery:
  - type: externalgrpc
    address: 127.0.0.1:8088
