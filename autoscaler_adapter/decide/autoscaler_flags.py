"""Finds the flags that the cluster-autoscaler runs with."""

from autoscaler_adapter.model.autoscaler import AutoscalerFlags
from autoscaler_adapter.model.cluster import Cluster
from autoscaler_adapter.model.config import Config


def autoscaler_flags(cluster: Cluster, config: Config) -> AutoscalerFlags:
    """Returns the autoscaler's flags, as Config states them."""
    return AutoscalerFlags(config.expendable_pods_priority_cutoff)
