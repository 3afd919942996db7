"""One pool at one moment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.group import Instance
from autoscaler_adapter.model.pool import STOCK_PROVISION_SECONDS, Pool, ScalingOptions

DeletionCheck = Callable[[], None]
"""Runs before each try at a removal, and raises StillInUseError to drop it or TransientError to hold it."""


class StillInUseError(RefusedError):
    """The machine's node is wanted after all."""


@dataclass(frozen=True, slots=True)
class PoolState:
    pool: Pool
    target: int
    min_size: int
    """The user's bounds, narrowed to the group's own."""
    max_size: int
    instances: tuple[Instance, ...] = ()
    """With a placeholder for each unit of the target that has no machine."""
    lost: int = 0
    """Machines whose node was there and is gone."""
    paused: str | None = None
    """Why it should not grow now."""
    provision_seconds: float = STOCK_PROVISION_SECONDS


@dataclass(frozen=True, slots=True)
class Bounds:
    """What the autoscaler is told, which steering may narrow."""

    min_size: int
    max_size: int
    note: str = ""


@dataclass(frozen=True, slots=True)
class NodeGroupView:
    """A pool as the autoscaler sees it."""

    state: PoolState
    bounds: Bounds


@dataclass(frozen=True, slots=True)
class LoopReport:
    """What the autoscaler's calls gave away during its last loop."""

    nodes: frozenset[str] = frozenset()
    """Our machines that it has a Node for."""
    unregistered: frozenset[str] = frozenset()
    """Our machines that it is waiting for."""
    defaults: ScalingOptions | None = None
    """Its flags."""
    marks_shown: Mapping[str, bool] = EMPTY
    """By node name, whether its own copy of the node had the scale-down-disabled mark."""
