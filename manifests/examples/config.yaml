# yaml-language-server: $schema=../config.schema.json
apiVersion: autoscaler-adapter/v1
kind: Config
sharing:
  mode: hami
  deviceSplitCount: 10
maxNodesTotal: 20
# No pool names a back end, which is enough for files and dry runs. To scale a cluster, add one such as
# `backend: {type: aws-asg, name: my-group}` to each pool.
pools:
  t4x4:
    options:
      scaleDownUnneededTime: 5m
  a100-azure:
    gpu: {model: A100 80GB PCIe, memoryMiB: 81920}
    reserved: {cpu: 500m, memory: 1Gi}
