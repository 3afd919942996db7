"""The cluster-autoscaler's own settings, where the adapter must agree with them."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class AutoscalerFlags:
    """The flags that decide which taints and pods the autoscaler overlooks, with its defaults."""

    expendable_pods_priority_cutoff: int = -10
    startup_taints: frozenset[str] = frozenset()
    """Keys of taints that a new node loses by itself."""
    skip_nodes_with_local_storage: bool = True
    skip_nodes_with_system_pods: bool = True
    skip_nodes_with_custom_controller_pods: bool = True
    blocking_system_pod_timeout_seconds: float = 3600.0
    """After this age, a pod of kube-system no longer blocks a drain."""
    min_replica_count: int = 0
