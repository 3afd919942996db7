"""What the planner is given, and what it answers. Pods are named by their key, pools by their id."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.model.sharing import Cards


@dataclass(frozen=True, slots=True)
class Supply:
    """A pool, and where it stands."""

    pool: Pool
    size: int = 0
    """Its target: it may grow by `max_size - size`."""
    max_size: int = 0
    nodes: frozenset[str] = frozenset()
    """Names of its nodes in the cluster, usable or not."""
    coming: int = 0
    """Nodes that are paid for and not usable yet. They count as room."""
    paused: str | None = None
    """Why it must not grow now."""


class Room(StrEnum):
    EXISTING = "existing"
    COMING = "coming"
    NEW = "new"


@dataclass(frozen=True, slots=True)
class Placement:
    room: Room
    node: str
    """A made-up name unless the node exists."""
    pool: str | None
    unmodelled: tuple[str, ...] = ()
    """Why this may be wrong: hard constraints, or figures, that the planner does not know."""


@dataclass(frozen=True, slots=True)
class PlannedNode:
    """A node that the plan puts pods on."""

    name: str
    room: Room
    pool: str | None
    cards: Cards
    """With those pods booked."""


@dataclass(frozen=True, slots=True)
class Plan:
    scale_up: Mapping[str, int] = EMPTY
    """Without the pools that have nothing to add."""
    placements: Mapping[str, Placement] = EMPTY
    unplaceable: Mapping[str, str] = EMPTY
    """Pod to reason."""
    cost_per_hour: float = 0.0
    """Of the nodes to add."""
    nodes: tuple[PlannedNode, ...] = ()


@dataclass(frozen=True, slots=True)
class CardUsage:
    """The sum over one node's cards. A system that books no memory counts a slot as its share."""

    memory_mib: int
    used_memory_mib: int
    stranded_memory_mib: int
    """Free, on cards that have no slot or no cores left."""
    fullness: float
    """0 to 1, by the fullest of memory and cores; by slots in a system that books neither."""
