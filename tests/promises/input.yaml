# Makes every key of each command's JSON output appear.
apiVersion: claudie.io/v1beta1
kind: InputManifest
metadata: {name: surface}
spec:
  providers: [{name: aws, providerType: aws}]
  nodePools:
    dynamic:
      - name: t4
        providerSpec: {name: aws, region: us-east-1, zone: us-east-1a}
        serverType: g4dn.xlarge
        autoscaler: {min: 0, max: 3}
        taints: [{key: team, value: ml, effect: PreferNoSchedule}]
  kubernetes:
    clusters: [{name: main, pools: {compute: [t4]}}]
---
apiVersion: v1
kind: Pod
metadata: {name: fits}
spec:
  containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 4000}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: too-large}
spec:
  containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 90000}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: gated}
spec:
  schedulingGates: [{name: example.com/hold}]
  containers: [{name: main}]
