# Prefers a node with none of the labels that mark GPUs, as our pod would keep a costly node from being removed.
# It is one term, so that any one label costs a node the whole weight.
weight: 100
preference:
  matchExpressions:
    - {key: claudie.io/gpu-node, operator: DoesNotExist}
    - {key: gpu, operator: NotIn, values: ["on", "true"]}
    - {key: nvidia.com/gpu.present, operator: NotIn, values: ["true"]}
    - {key: nvidia.com/gpu.product, operator: DoesNotExist}
    - {key: feature.node.kubernetes.io/pci-10de.present, operator: DoesNotExist}
    - {key: k8s.amazonaws.com/accelerator, operator: DoesNotExist}
    - {key: cloud.google.com/gke-accelerator, operator: DoesNotExist}
    - {key: kubernetes.azure.com/accelerator, operator: DoesNotExist}
    - {key: cluster-api/accelerator, operator: DoesNotExist}
