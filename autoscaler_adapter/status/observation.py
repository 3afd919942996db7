"""What the status is made from."""

from collections.abc import Mapping
from dataclasses import dataclass

from autoscaler_adapter.decide.bounds import SteeringStatus
from autoscaler_adapter.decide.decision import Decision
from autoscaler_adapter.model.config import Config
from autoscaler_adapter.pools.state import NodeGroupView


@dataclass(frozen=True, slots=True, kw_only=True)
class Observation:
    """The running adapter at one moment. Taking one changes nothing."""

    now: float
    pools: Mapping[str, NodeGroupView]
    steering: Mapping[str, SteeringStatus]
    decision: Decision | None
    config: Config
    dry_run: bool = False
    started: bool = True
    connected: bool = True
    cache_fault: str | None = None
    """Why the cluster cache is stale."""
    called_seconds_ago: float | None = None
    """Since the autoscaler last began a loop. None if it never has."""
