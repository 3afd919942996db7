"""Joins the pools, the decision core, its planning loop and the Provider, for `serve` and `simulate`."""

from collections.abc import Callable
from dataclasses import replace

from autoscaler_adapter.background import steady_time
from autoscaler_adapter.controller.dry_run import DryRunPlanning, DryRunProvider
from autoscaler_adapter.controller.planning import PlanningLoop
from autoscaler_adapter.decide.core import DecisionCore
from autoscaler_adapter.decide.decision import Settings
from autoscaler_adapter.decide.disruption.deletion_check import ClusterSource
from autoscaler_adapter.decide.timings import DRY_RUN_TIMINGS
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
        self.core = DecisionCore(replace(settings, timings=DRY_RUN_TIMINGS) if dry_run else settings)
        self.planning = (DryRunPlanning if dry_run else PlanningLoop)(self.core, manager, clock)
        self.planning.cache = cache
        self.provider = (DryRunProvider if dry_run else Provider)(
            manager, self.planning, hashes=self.core.hashes
        )
