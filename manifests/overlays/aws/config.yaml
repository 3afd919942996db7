apiVersion: autoscaler-adapter/v1
kind: Config
discovery:
  - type: aws-asg
    region: us-east-1
    tags:
      k8s.io/cluster-autoscaler/enabled: ""
      k8s.io/cluster-autoscaler/my-cluster: ""
