# A Claudie InputManifest with autoscaled pools on four clouds. The adapter needs no Secret to read it.
apiVersion: claudie.io/v1beta1
kind: InputManifest
metadata:
  name: demo
spec:
  providers:
    - name: aws-1
      providerType: aws
      secretRef: {name: aws-secret, namespace: claudie}
    - name: azure-1
      providerType: azure
      secretRef: {name: azure-secret, namespace: claudie}
    - name: gcp-1
      providerType: gcp
      secretRef: {name: gcp-secret, namespace: claudie}
    - name: hetzner-1
      providerType: hetzner
      secretRef: {name: hetzner-secret, namespace: claudie}

  nodePools:
    dynamic:
      - name: control
        providerSpec: {name: hetzner-1, region: fsn1, zone: fsn1-dc14}
        serverType: cpx22
        image: ubuntu-24.04
        count: 1

      - name: cpu
        providerSpec: {name: hetzner-1, region: fsn1, zone: fsn1-dc14}
        serverType: cpx42
        image: ubuntu-24.04
        autoscaler: {min: 0, max: 10}

      # Four T4s, which the catalogue knows.
      - name: t4x4
        providerSpec: {name: aws-1, region: eu-central-1, zone: eu-central-1a}
        serverType: g4dn.12xlarge
        image: ami-00000000000000000 # your region's Ubuntu image
        autoscaler: {min: 0, max: 4}
        labels:
          gpu: "on" # HAMi's device plugin runs only on nodes with this label

      - name: l4
        providerSpec: {name: gcp-1, region: europe-west4, zone: europe-west4-a}
        serverType: g2-standard-8
        image: ubuntu-os-cloud/ubuntu-2404-lts-amd64
        autoscaler: {min: 0, max: 6}
        machineSpec:
          nvidiaGpuCount: 1
          nvidiaGpuType: nvidia-l4
        labels:
          gpu: "on"

      - name: a100-azure
        providerSpec: {name: azure-1, region: West Europe, zone: "1"}
        serverType: Standard_NC24ads_A100_v4
        image: Canonical:ubuntu-24_04-lts:server:latest
        autoscaler: {min: 0, max: 2}
        machineSpec:
          nvidiaGpu: 1
        labels:
          gpu: "on"

  kubernetes:
    clusters:
      - name: demo
        version: v1.34.0
        network: 192.168.2.0/24
        pools:
          control: [control]
          compute: [cpu, t4x4, l4, a100-azure]
