"""What the decision core is configured with, and what one planning pass gives."""

from collections.abc import Mapping
from dataclasses import dataclass

from autoscaler_adapter.decide.node_states import NodeStates
from autoscaler_adapter.decide.replacement import NodeEvent
from autoscaler_adapter.decide.scale_down import Marks, Review
from autoscaler_adapter.decide.steering import Steering
from autoscaler_adapter.model.config import Config
from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.plan import CardUsage
from autoscaler_adapter.model.pool import ScalingOptions
from autoscaler_adapter.model.sharing import SharingSettings
from autoscaler_adapter.planner.snapshot import LiveNode


@dataclass(frozen=True, slots=True)
class Settings:
    """Config, the cluster-wide sharing settings, and the autoscaler's defaults once it has sent them."""

    config: Config = Config()
    sharing: SharingSettings = SharingSettings()
    autoscaler: ScalingOptions = ScalingOptions()
    declared: frozenset[str] = frozenset()
    """The id of each pool in the inputs, and the name of each pool or search that an error leaves out."""


@dataclass(frozen=True, slots=True)
class Decision:
    """The result of one planning pass."""

    at: float
    node_states: NodeStates
    steering: Steering
    marks: Marks
    hiding_room: frozenset[str]
    """Pools with a node that has more room than the autoscaler can see on it."""
    failed_pools: frozenset[str]
    """Pools with a node whose cards never registered, found in this pass."""
    usage: Mapping[str, list[CardUsage]]
    """By pool, of each usable node."""
    node_events: tuple[NodeEvent, ...] = ()
    nodes: Mapping[str, LiveNode] = EMPTY
    """Every node with its pods and cards, as the planner saw it."""
    review: Review = Review()  # noqa: RUF009  # It is frozen.
    config: Config = Config()
    """What the pass went by: Config, completed by the autoscaler's own limits."""
