"""The user's Config, checked."""

from collections.abc import Mapping
from dataclasses import dataclass

from autoscaler_adapter.model.cluster import Taint, Toleration
from autoscaler_adapter.model.frozen import EMPTY, Amounts
from autoscaler_adapter.model.pool import STOCK_GPU_THRESHOLD, BackendSpec, PoolSpec, ScalingOptions
from autoscaler_adapter.model.sharing import SharingOverrides


@dataclass(frozen=True, slots=True)
class PoolConfig:
    """Config's settings for one pool, which override every other source."""

    vcpus: int | None = None
    memory_mib: int | None = None
    architecture: str | None = None
    root_disk_gb: int | None = None
    max_pods: int | None = None
    gpu_count: int | None = None
    gpu_model: str | None = None
    gpu_memory_mib: int | None = None
    sharing: SharingOverrides = EMPTY
    labels: Mapping[str, str] = EMPTY
    taints: tuple[Taint, ...] = ()
    reserved: Amounts = EMPTY
    extra_resources: Amounts = EMPTY
    backend: BackendSpec | None = None
    options: ScalingOptions = ScalingOptions()
    price_per_hour: float | None = None
    priority: int = 0


@dataclass(frozen=True, slots=True)
class DiscoverySpec:
    """One search for groups that become pools with no InputManifest."""

    type: str
    """`aws-asg`, `gcp-instance-group` or `cluster-api`."""
    region: str = ""
    tags: Mapping[str, str] = EMPTY
    """AWS: all must match, and an empty value matches any."""
    project: str = ""
    zone: str = ""
    name_prefix: str = ""
    min_size: int = 0
    """GCP, whose groups have no bounds of their own."""
    max_size: int = 0
    namespace: str = ""
    cluster_name: str = ""
    labels: Mapping[str, str] = EMPTY
    kubeconfig: str = ""
    address: str = ""
    """An upstream externalgrpc provider. The next three are the paths of PEM files for mutual TLS."""
    cert: str = ""
    key: str = ""
    cacert: str = ""
    resource_group: str = ""
    """Azure."""


@dataclass(frozen=True, slots=True)
class Consolidation:
    """How the adapter gets rid of nodes that cost more than their pods need."""

    replace: bool = False
    taint: bool = False
    max_nodes: int = 4
    """How many nodes are replaced at once."""
    eviction_cost: float = 1.0
    """In dollars: what a replacement must have saved for each pod that it evicts."""
    gpu_utilization_threshold: float = STOCK_GPU_THRESHOLD
    """The guard's own, which stands in for the autoscaler's while that is raised for `replace`."""

    @property
    def required_gpu_threshold(self) -> float:
        """The value of --scale-down-gpu-utilization-threshold to run the autoscaler with."""
        return 1.0 if self.replace else STOCK_GPU_THRESHOLD


@dataclass(frozen=True, slots=True)
class Headroom:
    """Room to keep free for some pods of one shape."""

    pods: int
    resources: Amounts
    node_selector: Mapping[str, str] = EMPTY
    tolerations: tuple[Toleration, ...] = ()


@dataclass(frozen=True, slots=True)
class Config:
    """The adapter's settings, from the user's Config document."""

    sharing: SharingOverrides = EMPTY
    pools: Mapping[str, PoolConfig] = EMPTY
    discovery: tuple[DiscoverySpec, ...] = ()
    max_nodes_total: int | None = None
    mirror: bool = True
    steering: bool = True
    guard: bool = True
    events: bool = True
    expendable_pods_priority_cutoff: int = -10
    """This and the next must equal the autoscaler's flags, as a raised minSize bypasses its pod filters."""
    new_pod_scale_up_delay_seconds: float = 0.0
    device_plugin_timeout_seconds: float | None = None
    """How long a new node may go without cards. None is the provision time."""
    failure_pause_seconds: float = 300.0
    """How long a pool is not grown after its first failed launch. Each further one doubles it."""
    state_namespace: str = "kube-system"
    """Where the adapter keeps its Lease and its ConfigMap."""
    silence: frozenset[str] = frozenset()
    """Ids of findings that `check` leaves out."""
    startup_taints: frozenset[str] = frozenset()
    """This and the next two add to the flags of the autoscaler's pod. See AutoscalerFlags."""
    startup_taint_prefixes: frozenset[str] = frozenset()
    status_taints: frozenset[str] = frozenset()
    skip_nodes_with_local_storage: bool | None = None
    """None, here and in the rest, is the flag of the autoscaler's pod, or else its default."""
    skip_nodes_with_system_pods: bool | None = None
    skip_nodes_with_custom_controller_pods: bool | None = None
    blocking_system_pod_timeout_seconds: float | None = None
    min_replica_count: int | None = None
    max_node_startup_seconds: float | None = None
    allowed_scheduler_names: frozenset[str] = frozenset()
    """The autoscaler's flag of that name, which a raised minSize bypasses. Empty allows all."""
    consolidation: Consolidation = Consolidation()
    headroom: tuple[Headroom, ...] = ()

    def for_pool(self, spec: PoolSpec) -> PoolConfig:
        return self.pools.get(spec.id) or self.pools.get(spec.name) or PoolConfig()
