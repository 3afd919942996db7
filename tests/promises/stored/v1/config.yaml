# Every key of Config v1, each with another value than its default.
apiVersion: autoscaler-adapter/v1
kind: Config
metadata: {name: every-key}
sharing:
  mode: hami
  deviceSplitCount: 12
  deviceMemoryScaling: 1.5
  deviceCoreScaling: 2
  resourceCountName: example.com/gpu
  resourceMemoryName: example.com/memory
  resourceMemoryPercentageName: example.com/percent
  resourceCoreName: example.com/cores
  resourcePriorityName: example.com/priority
  nodeSchedulerPolicy: spread
  gpuSchedulerPolicy: binpack
  version: "2.9"
  memoryFactor: 4
  defaultMemory: 2048
  defaultCores: 10
  defaultGPUNum: 2
  gpuMemoryFactor: 8
  replicas: 3
  renameByDefault: true
  failRequestsGreaterThanOne: true
  migStrategy: mixed
  profile: 1g.10gb
pools:
  a100:
    vcpus: 24
    memoryMiB: 225280
    architecture: arm64
    rootDiskGB: 200
    maxPods: 58
    gpu: {count: 2, model: A100-80GB, memoryMiB: 81920}
    sharing: {mode: mig, profiles: {1g.10gb: 2, 2g.20gb: null}}
    labels: {team: ml}
    taints: [{key: dedicated, value: gpu, effect: NoExecute}]
    reserved: {cpu: 500m, memory: 1Gi, ephemeral-storage: 2Gi}
    extraResources: {example.com/nic: 4, hugepages-2Mi: 64Mi}
    backend:
      type: cluster-api
      name: workers
      region: europe-west4
      zone: europe-west4-a
      project: research
      namespace: clusters
      kubeconfig: management.yaml
    options:
      scaleDownUtilizationThreshold: 0.4
      scaleDownGpuUtilizationThreshold: 0.3
      scaleDownUnneededTime: 5m
      scaleDownUnreadyTime: 1h
      maxNodeProvisionTime: 20m
      ignoreDaemonSetsUtilization: true
    pricePerHour: 7.35
    priority: 5
discovery:
  - {type: aws-asg, region: eu-central-1, tags: {cluster: main, gpu: ""}}
  - {type: gcp-instance-group, project: research, zone: europe-west4-a, namePrefix: gpu-, minSize: 1, maxSize: 9}
  - {type: cluster-api, namespace: clusters, clusterName: main, labels: {gpu: "on"}, kubeconfig: management.yaml}
maxNodesTotal: 40
mirror: false
steering: false
guard: false
events: false
expendablePodsPriorityCutoff: -5
newPodScaleUpDelay: 30s
devicePluginTimeout: 10m
failurePause: 2m
stateNamespace: autoscaling
silence: [whole-card]
