"""Everything that runs while the adapter is connected to a cluster."""

import logging
import threading
import time
from collections.abc import Iterator

from autoscaler_adapter.background import LogOnce, Loop
from autoscaler_adapter.controller.events import EventWriter
from autoscaler_adapter.controller.node_writer import NodeWriter
from autoscaler_adapter.controller.planning import PlanningLoop
from autoscaler_adapter.controller.state_store import StateStore
from autoscaler_adapter.decide.core import Settings
from autoscaler_adapter.decide.desired_nodes import DesiredNodes
from autoscaler_adapter.kube.cache import ClusterCache
from autoscaler_adapter.kube.client import KubeClient
from autoscaler_adapter.kube.leader_election import RENEW_SECONDS, Lease
from autoscaler_adapter.pools.manager import PoolManager
from autoscaler_adapter.quantity import MIB
from autoscaler_adapter.telemetry.metrics import Reading

log = logging.getLogger(__name__)

_CALLED_WITHIN_SECONDS = 60.0


class Controller:
    def __init__(
        self, client: KubeClient, manager: PoolManager, settings: Settings, *, dry_run: bool
    ) -> None:
        self._patching = Loop("patching nodes", self._patch_nodes)
        self._leasing = Loop("renewing the Lease", self._renew_lease)
        self._telling = Loop("writing Events", self._write_events)
        self.view = ClusterCache(client, self._patching.wake)
        self.bounds_source = PlanningLoop(self.view, manager, settings, dry_run=dry_run)
        self.bounds_source.on_decision = self._patching.wake
        self.loops = [self.bounds_source.planning, self._leasing, self._patching, self._telling]
        self.lease = Lease(client, settings.config.state_namespace)
        self.node_writer = NodeWriter(client, dry_run=dry_run)
        self._manager = manager
        self._dry_run = dry_run
        self._desired_nodes = DesiredNodes()
        self._events = EventWriter(client, dry_run=dry_run)
        self._state_store = StateStore(client, settings.config.state_namespace)
        self._unreadable = LogOnce(log)

    def start(self, wait_seconds: float) -> None:
        self.view.start()
        if self.view.wait_synced(wait_seconds):
            self._load_state()
        for loop in self.loops:
            loop.start()

    def stop(self) -> None:
        for loop in self.loops:
            loop.stop(wait_seconds=0.5)
        self.view.stop()
        # An API server that hangs must not hold up the exit.
        releasing = threading.Thread(target=self.lease.release, daemon=True)
        releasing.start()
        releasing.join(1.0)

    def _may_write(self) -> bool:
        return (self._dry_run or self.lease.held) and not self.view.stale_reason()

    def _renew_lease(self) -> float:
        config = self.bounds_source.settings.config
        if not self._dry_run and (config.mirror or config.steering or config.guard or config.events):
            was_held = self.lease.held
            self.lease.renew(called=time.monotonic() - self.bounds_source.called_at < _CALLED_WITHIN_SECONDS)
            if self.lease.held and not was_held:
                self._patching.wake()
                self._load_state()
            elif self.lease.held and config.steering:
                self._state_store.save(self.bounds_source.core.steering_policy.doubts.did_not_land)
        return RENEW_SECONDS

    def _load_state(self) -> None:
        if self.bounds_source.settings.config.steering:
            self.bounds_source.core.steering_policy.doubts.recall(self._state_store.load())

    def _patch_nodes(self) -> float:
        if not self._may_write():
            return 1.0
        began, decision = time.thread_time(), self.bounds_source.fresh_decision()
        marks, config = decision.marks if decision else None, self.bounds_source.settings.config
        patches = list(
            self._desired_nodes.patches(self.view.snapshot(), self._manager.states(), marks, config)
        )
        looked_for = time.thread_time() - began
        more = self.node_writer.write(patches)
        if unreadable := self._desired_nodes.unreadable:
            self._unreadable.log(
                f"leaving {len(unreadable)} node(s) alone, such as {min(unreadable)}: the adapter's record"
                " there is damaged, or from a later release"
            )
        # Every watch event wakes this loop, and a large cluster always has one.
        time.sleep(5 * looked_for)
        return 0.2 if more else 5.0

    def _write_events(self) -> float:
        decision, config = self.bounds_source.fresh_decision(), self.bounds_source.settings.config
        if decision and config.events and self._may_write():
            self._events.write(decision.steering, config.steering)
        return 1.0


def cluster_readings(controller: Controller) -> Iterator[Reading]:
    bounds_source = controller.bounds_source
    yield "cluster_view_age_seconds", (), controller.view.age_seconds()
    yield "cluster_view_stale", (), controller.view.stale_reason() is not None
    yield "leader", (), controller.lease.held
    yield "node_patches_failing", (), len(controller.node_writer.failing)
    for pool_id, status in bounds_source.loop_bounds.statuses.items():
        for state in ("idle", "floor", "capped", "open"):
            yield "steering_state", (pool_id, state), state == status.state
        if status.cause:
            yield "steering_open", (pool_id, status.cause), 1
    if decision := bounds_source.fresh_decision():
        yield "plan_seconds", (), bounds_source.pass_seconds
        yield "waiting_pods", (), decision.steering.gpu_pods
        yield "unplaceable_pods", (), len(decision.steering.plan.unplaceable)
        for pool_id, nodes in decision.usage.items():
            yield "card_memory_bytes", (pool_id,), MIB * sum(node.memory_mib for node in nodes)
            yield "card_memory_used_bytes", (pool_id,), MIB * sum(node.used_memory_mib for node in nodes)
            yield (
                "card_memory_stranded_bytes",
                (pool_id,),
                MIB * sum(node.stranded_memory_mib for node in nodes),
            )
