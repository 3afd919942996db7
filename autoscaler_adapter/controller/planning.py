"""Runs planning passes over the live cluster, and answers the Provider from the latest."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from autoscaler_adapter.background import Loop
from autoscaler_adapter.decide.bounds import LoopBounds
from autoscaler_adapter.decide.core import NO_CARDS, Decision, DecisionCore, Settings
from autoscaler_adapter.decide.deletion_check import deletion_check
from autoscaler_adapter.kube.cache import ClusterCache
from autoscaler_adapter.model.cluster import Cluster
from autoscaler_adapter.model.group import Instance, LaunchFailure
from autoscaler_adapter.pools.manager import PoolManager
from autoscaler_adapter.pools.state import Bounds, DeletionCheck, LoopReport, PoolState

_WAIT_FOR_PASS_SECONDS = 1.0
_QUICK_PASS_SECONDS = 0.1
"""Refresh waits for a pass of its own only while passes take less processor time than this."""
_BETWEEN_PASSES_SECONDS = 1.0
_PASS_AT_REST_SECONDS = 20.0
_OLDEST_DECISION_SECONDS = 60.0


class PlanningLoop:
    def __init__(
        self, view: ClusterCache, manager: PoolManager, settings: Settings, *, dry_run: bool
    ) -> None:
        self.settings = settings
        self.core = DecisionCore()
        self.decision: Decision | None = None
        self.on_decision: Callable[[], None] = lambda: None
        self.pass_seconds = 0.0
        self.called_at = -math.inf
        self.loop_bounds = LoopBounds(dry_run=dry_run)
        self.planning = Loop("planning", self._pass)
        self._view = view
        self._manager = manager
        self._pass_began_at = -math.inf
        self._inputs: object = None
        self._passed = threading.Condition()

    def prepare(self, report: LoopReport | None) -> None:
        with self._passed:
            asked_at = time.monotonic()
            if report:
                self.called_at = asked_at
                self.loop_bounds.begin_loop(self._manager.states(), time.time(), report.marks_shown)
                self.settings = replace(self.settings, autoscaler=report.defaults or self.settings.autoscaler)
            if self.pass_seconds < _QUICK_PASS_SECONDS and not self._view.stale_reason():
                self.planning.wake()
                self._passed.wait_for(lambda: self._pass_began_at >= asked_at, _WAIT_FOR_PASS_SECONDS)

    def bounds(self, states: Mapping[str, PoolState]) -> Mapping[str, Bounds]:
        with self._passed:
            decision = self.fresh_decision()
            stale = None if decision else self._view.stale_reason() or "there is no recent plan"
            return self.loop_bounds.bounds(decision, stale, states, self.settings)

    def fresh_decision(self) -> Decision | None:
        decision = self.decision
        recent = decision and time.time() - decision.at < _OLDEST_DECISION_SECONDS
        return decision if recent and not self._view.stale_reason() else None

    def node_ids(self) -> frozenset[str] | None:
        if self._view.stale_reason():
            return None
        nodes = self._view.snapshot().nodes
        return frozenset({*nodes, *(node.provider_id for node in nodes.values())} - {""})

    def foreign_nodes(self) -> int:
        return self.decision.node_states.foreign_nodes if self.decision else 0

    def deletion_check(self, machine: Instance) -> DeletionCheck | None:
        return deletion_check(self._view, machine) if self.settings.config.guard else None

    def _pass(self) -> float:
        if self._view.stale_reason():
            self.decision = None
            return _BETWEEN_PASSES_SECONDS / 4
        began = time.monotonic()
        states, cluster = self._manager.states(), self._view.snapshot()
        inputs = cluster, states, self.settings
        if cluster.unbound or inputs != self._inputs or not self._is_at_rest():
            self._decide(*inputs)
        with self._passed:
            self._inputs, self._pass_began_at = inputs, began
            self._passed.notify_all()
        # A large cluster's passes leave most of the processor to the watches.
        return max(_BETWEEN_PASSES_SECONDS, 3 * self.pass_seconds)

    def _is_at_rest(self) -> bool:
        """With no pod waiting, only a node on its way makes time alone change a decision."""
        last = self.decision
        if last is None or time.time() - last.at > _PASS_AT_REST_SECONDS:
            return False
        return not any(pool.coming for pool in last.node_states.pools.values())

    def _decide(self, cluster: Cluster, states: Mapping[str, PoolState], settings: Settings) -> None:
        began = time.thread_time()
        decision = self.core.decide(cluster, states, settings, self.loop_bounds.unanswered(), time.time())
        for group in self._manager.pools():
            if group.pool.id in decision.newly_broken.values():
                group.report_failure(LaunchFailure("NoCards", NO_CARDS))
        with self._passed:
            self.loop_bounds.observe(decision, settings)
            self.decision, self.pass_seconds = decision, time.thread_time() - began
        self.on_decision()
