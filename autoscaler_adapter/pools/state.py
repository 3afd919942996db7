"""The values that pass between the pools, the decision core and the gRPC server."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypedDict

from autoscaler_adapter.errors import RefusedError, TransientError
from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.group import Instance
from autoscaler_adapter.model.pool import STOCK_PROVISION_SECONDS, Pool, ScalingOptions

DeletionCheck = Callable[[], None]
"""Runs before each try at a removal, and raises StillInUseError to drop it or TransientError to hold it."""


class Caller(TypedDict, total=False):
    """The keywords by which the Provider tells that the autoscaler has given up on a call."""

    deadline: float
    is_waiting: Callable[[], bool]


class StillInUseError(RefusedError):
    """A removal is dropped, as the machine's node is in use again."""


class CallExpiredError(TransientError):
    """A call is dropped, as the autoscaler no longer waits for it and takes it to have failed."""

    def __str__(self) -> str:
        return "it timed out or was cancelled before its turn came, so nothing was changed"


@dataclass(frozen=True, slots=True)
class PoolState:
    """One pool's size, limits and machines at one moment."""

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


States = Mapping[str, PoolState]
"""By pool id."""


@dataclass(frozen=True, slots=True)
class Bounds:
    """The minSize and maxSize that the autoscaler is given."""

    min_size: int
    max_size: int
    note: str = ""
    options: ScalingOptions | None = None
    """Those to give in place of the pool's own."""


@dataclass(frozen=True, slots=True)
class NodeGroupView:
    """A pool as the autoscaler sees it."""

    state: PoolState
    bounds: Bounds

    @property
    def options(self) -> ScalingOptions:
        return self.bounds.options or self.state.pool.options


@dataclass(frozen=True, slots=True)
class LoopReport:
    """The node state that the autoscaler sent with its RPCs in the previous loop."""

    nodes: frozenset[str] = frozenset()
    """Our machines that it has a Node for."""
    unregistered: frozenset[str] = frozenset()
    """Our machines that it is waiting for."""
    defaults: ScalingOptions | None = None
    """Its flags."""
    marks_shown: Mapping[str, bool] = EMPTY
    """By node name, whether its own copy of the node had the scale-down-disabled mark."""
    called: bool = True
    """False for a loop that a dry run makes by itself."""
