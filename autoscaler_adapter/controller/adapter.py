"""Joins the pools, the decision core, its planning loop and the Provider, for `serve` and `simulate`."""

from collections.abc import Callable

from autoscaler_adapter.background import steady_time
from autoscaler_adapter.controller.planning import PlanningLoop
from autoscaler_adapter.decide.core import DecisionCore
from autoscaler_adapter.decide.decision import Settings
from autoscaler_adapter.decide.disruption.deletion_check import ClusterSource
from autoscaler_adapter.pools.manager import PoolManager
from autoscaler_adapter.pools.provider import Provider


class Adapter:
    """One copy of the adapter over a manager's pools. It starts no thread, and writes to no cluster."""

    def __init__(
        self,
        manager: PoolManager,
        settings: Settings = Settings(),
        cache: ClusterSource | None = None,
        clock: Callable[[], float] = steady_time,
        *,
        dry_run: bool = False,
    ) -> None:
        self.manager = manager
        self.core = DecisionCore(settings, dry_run=dry_run)
        self.planning = PlanningLoop(self.core, manager, clock)
        self.planning.cache = cache
        self.provider = Provider(manager, self.planning, dry_run=dry_run, hashes=self.core.hashes)
