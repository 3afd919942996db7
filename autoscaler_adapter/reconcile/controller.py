"""Everything that runs while the adapter is connected to a cluster."""

import logging
import threading
import time

from autoscaler_adapter.kube.client import KubeClient
from autoscaler_adapter.kube.view import ClusterView
from autoscaler_adapter.pools.fleet import Fleet
from autoscaler_adapter.reconcile.advisor import LiveAdvisor
from autoscaler_adapter.reconcile.decider import Settings
from autoscaler_adapter.reconcile.events import EventWriter
from autoscaler_adapter.reconcile.lease import RENEW_SECONDS, Lease
from autoscaler_adapter.reconcile.loop import Complaint, Loop
from autoscaler_adapter.reconcile.node_writer import NodeWriter
from autoscaler_adapter.reconcile.strike_store import StrikeStore
from autoscaler_adapter.reconcile.wishes import Wishes

log = logging.getLogger(__name__)

_CALLED_WITHIN_SECONDS = 60.0


class Controller:
    def __init__(self, client: KubeClient, fleet: Fleet, settings: Settings, *, dry_run: bool) -> None:
        self._patching = Loop("patching nodes", self._patch_nodes)
        self._leasing = Loop("renewing the Lease", self._renew_lease)
        self._telling = Loop("writing Events", self._write_events)
        self.view = ClusterView(client, self._patching.wake)
        self.advisor = LiveAdvisor(self.view, fleet, settings, dry_run=dry_run)
        self.advisor.on_decision = self._patching.wake
        self.loops = [self.advisor.planning, self._leasing, self._patching, self._telling]
        self.lease = Lease(client, settings.config.state_namespace)
        self.node_writer = NodeWriter(client, dry_run=dry_run)
        self._fleet = fleet
        self._dry_run = dry_run
        self._wishes = Wishes()
        self._events = EventWriter(client, dry_run=dry_run)
        self._strikes = StrikeStore(client, settings.config.state_namespace)
        self._unreadable = Complaint(log)

    def start(self, wait_seconds: float) -> None:
        self.view.start()
        if self.view.wait_synced(wait_seconds):
            self._recall_strikes()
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
        config = self.advisor.settings.config
        if not self._dry_run and (config.mirror or config.steering or config.guard or config.events):
            was_held = self.lease.held
            self.lease.renew(called=time.monotonic() - self.advisor.called_at < _CALLED_WITHIN_SECONDS)
            if self.lease.held and not was_held:
                self._patching.wake()
                self._recall_strikes()
            elif self.lease.held and config.steering:
                self._strikes.save(self.advisor.decider.navigator.doubts.strikes)
        return RENEW_SECONDS

    def _recall_strikes(self) -> None:
        if self.advisor.settings.config.steering:
            self.advisor.decider.navigator.doubts.recall(self._strikes.load())

    def _patch_nodes(self) -> float:
        if not self._may_write():
            return 1.0
        began, decision = time.thread_time(), self.advisor.fresh_decision()
        marks, config = decision.marks if decision else None, self.advisor.settings.config
        patches = list(self._wishes.patches(self.view.snapshot(), self._fleet.states(), marks, config))
        looked_for = time.thread_time() - began
        more = self.node_writer.write(patches)
        if unreadable := self._wishes.unreadable:
            self._unreadable.log(
                f"leaving {len(unreadable)} node(s) alone, such as {min(unreadable)}: the adapter's record"
                " there is damaged, or from a later release"
            )
        # Every watch event wakes this loop, and a large cluster always has one.
        time.sleep(5 * looked_for)
        return 0.2 if more else 5.0

    def _write_events(self) -> float:
        decision, config = self.advisor.fresh_decision(), self.advisor.settings.config
        if decision and config.events and self._may_write():
            self._events.write(decision.steering, config.steering)
        return 1.0
