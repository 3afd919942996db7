"""Label, annotation and resource names that several layers use."""

GPU = "nvidia.com/gpu"
GPU_DOMAINS = ("nvidia.com/", "volcano.sh/")
"""The prefixes of GPU resource names."""
KAI_ANNOTATIONS = frozenset({"gpu-fraction", "gpu-memory"})
"""The pod annotations that ask the KAI scheduler for part of a GPU."""
KAI_POD_GROUP = "pod-group-name"
"""The pod annotation that names its PodGroup under the KAI scheduler."""
HAMI_REGISTER = "hami.io/node-nvidia-register"
"""The node annotation in which HAMi's device plugin lists the node's GPUs."""
VOLCANO_REGISTER = "volcano.sh/node-vgpu-register"
"""The node annotation in which Volcano's device plugin lists the node's GPUs."""
PLUGIN_CONFIG_LABEL = "nvidia.com/device-plugin.config"
"""The node label that picks one of the configurations of NVIDIA's device plugin."""
MIG_CONFIG_LABEL = "nvidia.com/mig.config"
"""The node label that picks one of the MIG manager's layouts."""
MIG_DISABLED = "all-disabled"

POOL_LABEL = "claudie.io/nodepool"
VOLCANO_TASK = "volcano.sh/task-spec"
HOSTNAME_LABEL = "kubernetes.io/hostname"
GPU_LABEL = "claudie.io/gpu-node"
"""The answer to GPULabel. The autoscaler takes a node that has it, and no `nvidia.com/gpu`, as not ready."""

TO_BE_DELETED_TAINT = "ToBeDeletedByClusterAutoscaler"
IDLE_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/idle"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

OWN_PREFIX = "autoscaler-adapter/"
WRITTEN_ANNOTATION = OWN_PREFIX + "written"
"""On a node: what the adapter wrote there."""
KEEP_ANNOTATION = OWN_PREFIX + "keep"
"""Set by users, to `true`, on a node that must never be scaled down."""
