"""One cluster as the manager described it at one moment. Nodes go by their names in Kubernetes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from autoscaler_adapter.model.group import LaunchFailure
from autoscaler_adapter.model.pool import PoolSpec

ORIGIN = "Claudie's manager"
BUSY = "Claudie is running a task, and takes no change until it has ended"


class Stage(Enum):
    """Where a node is between its creation and its deletion."""

    COMING = auto()
    JOINED = auto()
    MARKED = auto()
    """Marked for deletion, which can still be undone."""
    GOING = auto()
    """A task removes it, and is retried until it has."""


@dataclass(frozen=True, slots=True)
class NodeState:
    """One node, as the manager describes it."""

    full_name: str
    """As the manager knows it, with the cluster's id in front."""
    stage: Stage
    address: str = ""
    serves_api: bool = False


@dataclass(frozen=True, slots=True)
class NodePoolState:
    """One autoscaled pool, as the manager describes it."""

    spec: PoolSpec
    target_size: int
    """As stored. Claudie removes no node to meet it, so it can stay below the nodes."""
    nodes: Mapping[str, NodeState]
    failure: LaunchFailure | None
    """While the task that failed to add nodes is still in flight."""
    failed_scale_ups: int
    """Claudie's own count, from v0.12.1 on."""


@dataclass(frozen=True, slots=True)
class ClusterState:
    """One cluster, as the manager describes it."""

    pools: Mapping[str, NodePoolState]
    """The autoscaled ones, by id."""
    busy: bool
    """A task is in flight, running or failed, so the manager refuses every write."""
    kubeconfig: str = field(repr=False)


def launch_failure(*, out_of_capacity: bool = False) -> LaunchFailure:
    """Returns a failure in our words: Claudie's are the raw output of tools that were given credentials."""
    where = "see the InputManifest's status and Claudie's logs"
    if out_of_capacity:
        return LaunchFailure("OutOfCapacity", f"Claudie met a stock-out or a quota; {where}", True)
    return LaunchFailure("ScaleUpFailed", f"Claudie could not add the nodes; {where}")
