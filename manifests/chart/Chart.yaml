apiVersion: v2
name: autoscaler-adapter
description: The unmodified cluster-autoscaler, with an adapter that makes it scale for shared NVIDIA GPUs
type: application
version: 0.1.0
appVersion: 0.1.0
