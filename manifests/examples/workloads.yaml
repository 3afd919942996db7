# Pods that ask HAMi for parts of a card. nvidia.com/gpumem is MiB on each card.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: embeddings
spec:
  replicas: 6
  selector:
    matchLabels: {app: embeddings}
  template:
    metadata:
      labels: {app: embeddings}
    spec:
      containers:
        - name: server
          image: registry.example.com/embeddings:1.0
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 7000, nvidia.com/gpucores: 25}
---
# Four T4s have 61440 MiB in all, but only the A100 has 40000 on one card.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  replicas: 2
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
    spec:
      containers:
        - name: server
          image: registry.example.com/chat:1.0
          resources:
            requests: {cpu: "4", memory: 32Gi}
            limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 40000}
---
# Larger than any card of any pool, so no node is bought for it.
apiVersion: v1
kind: Pod
metadata:
  name: too-large
spec:
  containers:
    - name: trainer
      image: registry.example.com/trainer:1.0
      resources:
        requests: {cpu: "2", memory: 16Gi}
        limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 100000}
