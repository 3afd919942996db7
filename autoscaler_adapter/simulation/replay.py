"""Runs a scenario: the adapter as `serve` wires it, with a clock that jumps from event to event."""

import heapq
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import count

from adapter_providers.simulated import SimulatedBackend
from autoscaler_adapter.controller.adapter import Adapter
from autoscaler_adapter.decide.bounds import LOOPS_UNTIL_SEEN
from autoscaler_adapter.decide.decision import Settings
from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.model.names import TO_BE_DELETED_TAINT
from autoscaler_adapter.model.plan import Room
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.model.taints import Taint
from autoscaler_adapter.model.trace import TracePod
from autoscaler_adapter.pools.manager import PoolManager
from autoscaler_adapter.pools.state import LoopReport
from autoscaler_adapter.simulation.autoscaler import Autoscaler
from autoscaler_adapter.simulation.cluster import Host, Job, SimulatedCluster, patched
from autoscaler_adapter.simulation.ledger import Ledger
from autoscaler_adapter.simulation.scenario import Scenario, Workload
from autoscaler_adapter.simulation.scheduler import choose

EPOCH = 2.0**20
"""The core's clock at the trace's second 0. To the core, a time of 0 is an unknown one."""
LONGEST_SKIP_SECONDS = 300.0
"""The core's own timers are not known here, so each runs out at most this late."""
_WAITING_TIMERS_SECONDS = 120.0
"""Steering's timers for a waiting pod have all run out by then."""
_STALLED_SECONDS = 4 * 3600.0
_STALLED = "it fits a pool, but no node came for it while nothing else was running"
_TO_BE_DELETED = Taint(TO_BE_DELETED_TAINT)


class Replay:
    """One run. With `skip_loops` off, it makes every loop of the autoscaler: a check on the skipping."""

    def __init__(self, scenario: Scenario, *, skip_loops: bool = True, epoch: float = EPOCH) -> None:
        self._scenario, self._skip_loops, self._epoch = scenario, skip_loops, epoch
        self._workload, self._ledger = Workload(scenario), Ledger()
        self._cluster = SimulatedCluster(scenario.daemon_sets)
        self._autoscaler = Autoscaler(scenario, self._workload, self._cluster)
        self._t = self._changed_at = self._pods_moved_at = 0.0
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._numbers = count()
        self._next_loop, self._loops_owed = math.inf, 0
        self._launched_at: dict[str, tuple[Pool, float]] = {}
        self._done = self._running = 0
        self._untried: list[Job] = []
        self._opened: dict[Host, None] = {}
        """Nodes that may take a pod which they refused before."""

        self._machines = {
            key: SimulatedBackend(pool, partial(self._launched, pool), self._deleted)
            for key, pool in self._workload.pools.items()
        }
        self._manager = PoolManager(lambda pool: self._machines[pool.id], self.clock)
        self._manager.set_pools(scenario.pools, scenario.config.failure_pause_seconds)
        adapter = Adapter(
            self._manager, Settings(scenario.config, scenario.sharing), self._cluster, self.clock
        )
        self.core, self.provider, self._planning = adapter.core, adapter.provider, adapter.planning

    def run(self, progress: Callable[[int], None] = lambda pods: None) -> Ledger:
        """Returns what happened. After each loop, `progress` is told how many pods have ended."""
        ledger, trace = self._ledger, self._scenario.trace
        ledger.never_ran = self._workload.unplaceable()
        rows = [row for row in trace if row.name not in ledger.never_ran]
        for row in rows:
            self._at(row.start, partial(self._arrive, row))
        self._t = rows[0].start if rows else 0.0
        for group in self._manager.pools():
            group.step()
        while self._done < len(rows) or self._may_shrink():
            if self._agenda and self._agenda[0][0] < self._next_loop:
                self._t = self._agenda[0][0]
                while self._agenda and self._agenda[0][0] <= self._t:
                    heapq.heappop(self._agenda)[2]()
            else:
                self._t = self._next_loop
                self._loop()
                self._give_up_if_stalled()
                progress(self._done + len(trace) - len(rows))
            self._schedule()
        for name in list(self._launched_at):
            self._deleted(name)
        return ledger

    def clock(self) -> float:
        return self._epoch + self._t

    def _at(self, t: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (t, next(self._numbers), action))

    def _may_shrink(self) -> bool:
        """Once the pods are gone: whether a node is left that neither a minimum nor the adapter holds."""
        flags, pools = self._scenario.flags.under(self._scenario.config), self._scenario.pools
        if not any(state.target > state.min_size for state in self._manager.states().values()):
            return False
        unneeded = max(
            flags.scale_down_unneeded_time, *(pool.options.unneeded_seconds or 0 for pool in pools)
        )
        timers = unneeded + flags.scale_down_delay_after_add + self._scenario.boot_seconds
        return self._t - self._pods_moved_at < 2 * timers + LONGEST_SKIP_SECONDS or self._is_shrinking()

    def _is_shrinking(self) -> bool:
        last = self._ledger.events[-1]
        return bool(
            last["event"] == "delete" and self._t - last["t"] < 2 * self._scenario.flags.scan_interval
        )

    def _give_up_if_stalled(self) -> None:
        waiting, patience = self._cluster.waiting, _STALLED_SECONDS + 2 * self._scenario.boot_seconds
        if waiting and not self._running and self._t - self._pods_moved_at > patience:
            for job in list(waiting):
                self._cluster.dequeue(job)
                self._ledger.never_ran[job.row.name] = _STALLED
                del self._ledger.waits[job.row.name]
                self._done += 1
            self._pods_moved_at = self._t
            self._changed()

    # The autoscaler's loops

    def _loop(self) -> None:
        self._ledger.loops += 1
        self.provider.refresh(LoopReport(defaults=self._autoscaler.defaults))
        views = self.provider.views()
        self._write_marks()
        actions = self._autoscaler.run_once(views, self.clock())
        for key, delta in actions.increases.items():
            self._resize(key, partial(self.provider.increase, key, delta))
        for host in actions.removals:
            self._cluster.update(
                replace(host.node, taints=(*host.node.taints, _TO_BE_DELETED), deleting=True)
            )
            self._at(self._t + self._scenario.flags.node_delete_delay_after_taint, partial(self._drain, host))
        if any(host.jobs for host in actions.removals):
            # `serve` sees the taint well before the first eviction.
            self._planning.run_pass()
            self._write_marks()
        held = any(view.bounds.min_size > view.state.min_size for view in views.values())
        if not (held and self._t - self._changed_at < _WAITING_TIMERS_SECONDS) and self._loops_owed > 0:
            self._loops_owed -= 1
        timer = min(actions.next_timer, self.core.decision.wake_at if self.core.decision else math.inf)
        self._next_loop = self._loop_after(min(timer - self._epoch, self._t + self._may_skip()))

    def _write_marks(self) -> None:
        while patches := self.core.patches(self._cluster.snapshot(), self._manager.states(), self.clock()):
            for node, patch in patches:
                self._cluster.update(patched(self._cluster.hosts[node.name].node, patch.body))
                if patch.body.get("spec"):
                    self._opened[self._cluster.hosts[node.name]] = None
            self._changed(LOOPS_UNTIL_SEEN + 1)

    def _may_skip(self) -> float:
        """Returns for how many seconds the core would answer as it just did, if nothing else happens."""
        if not self._skip_loops or self._loops_owed:
            return 0.0
        if self._cluster.waiting and self._t - self._changed_at < _WAITING_TIMERS_SECONDS:
            placements = self.core.decision.steering.plan.placements if self.core.decision else {}
            if sum(each.room is Room.COMING for each in placements.values()) < len(self._cluster.waiting):
                return 0.0
        return LONGEST_SKIP_SECONDS if self._launched_at or self._cluster.waiting else math.inf

    def _loop_after(self, t: float) -> float:
        """Returns the time of the first loop that is later than now, and not before `t`."""
        interval = self._scenario.flags.scan_interval
        if t == math.inf:
            return t
        return max(math.ceil(t / interval), math.floor(self._t / interval + 1e-6) + 1) * interval

    def _changed(self, loops: int = 1) -> None:
        """Has the autoscaler make its next few loops."""
        self._changed_at, self._loops_owed = self._t, max(self._loops_owed, loops)
        self._next_loop = min(self._next_loop, self._loop_after(self._t))

    def _resize(self, pool_id: str, call: Callable[[], None]) -> None:
        try:
            call()
        except RefusedError:
            return
        (group := self._manager.pool(pool_id)).step()
        # A step never raises, and a bill that hides a fault is worse than none.
        assert not group.troubled, f"the simulated pool {pool_id} could not be resized"
        self._changed(2)

    def _drain(self, host: Host) -> None:
        for job in host.jobs:
            self._cluster.terminate(job)
        if host.jobs and self._scenario.stop_seconds:
            self._at(self._t + self._scenario.stop_seconds, partial(self._drained, host))
            self._changed()
        else:
            self._drained(host)

    def _drained(self, host: Host) -> None:
        for job in list(host.jobs):
            assert job.ends_at is not None
            job.remaining = job.ends_at - self._t
            self._leave(job, "evict")
            self._enqueue(job)
        name, key = host.node.name, host.pool.id
        self._resize(key, partial(self.provider.delete, key, [name], unregistered=False))
        if name in self._cluster.hosts:
            taints = tuple(taint for taint in host.node.taints if taint.key != TO_BE_DELETED_TAINT)
            self._cluster.update(replace(host.node, taints=taints, deleting=False))
            self._opened[host] = None

    # Machines

    def _launched(self, pool: Pool, name: str) -> None:
        self._launched_at[name] = pool, self._t
        self._ledger.record(self._t, "launch", node=name, pool=pool.id)
        self._ledger.note_cards(self._t, name, self._workload.empty_nodes[pool.id].cards)
        self._at(self._t + self._scenario.boot_seconds, partial(self._boot, pool, name))

    def _boot(self, pool: Pool, name: str) -> None:
        if name in self._launched_at:
            self._machines[pool.id].boot(name)
            self._manager.pool(pool.id).step()
            host = self._cluster.join(name, pool, self._workload.empty_nodes[pool.id], self.clock())
            self._opened[host] = None
            self._changed()

    def _deleted(self, name: str) -> None:
        pool, launched_at = self._launched_at.pop(name)
        self._ledger.node_seconds[pool.id] += self._t - launched_at
        self._ledger.record(self._t, "delete", node=name)
        self._ledger.note_cards(self._t, name, ())
        if host := self._cluster.hosts.get(name):
            self._opened.pop(host, None)
            self._cluster.remove(name)

    # Pods

    def _arrive(self, row: TracePod) -> None:
        self._ledger.waits[row.name] = 0.0
        self._enqueue(Job(row, self._workload.pod_class(row.needs), self._workload.pod(row), row.seconds))

    def _enqueue(self, job: Job) -> None:
        job.pod = self._workload.pod(job.row, str(next(self._numbers)), self.clock())
        self._cluster.enqueue(job)
        self._untried.append(job)
        self._pods_moved_at = self._t
        self._changed()

    def _schedule(self) -> None:
        """Binds what fits, oldest first. A pod that has been refused tries only the nodes that changed."""
        untried, opened, self._untried, self._opened = self._untried, self._opened, [], {}
        if opened:
            self._bind_each(self._cluster.waiting[: len(self._cluster.waiting) - len(untried)], opened)
        self._bind_each(untried, self._cluster.hosts.values())

    def _bind_each(self, jobs: list[Job], hosts: Iterable[Host]) -> None:
        refused = set()
        for job in jobs:
            if job.pod_class in refused or not (choice := choose(job, hosts)):
                refused.add(job.pod_class)
                continue
            host, name = choice[0], job.row.name
            self._ledger.waits[name] += self.clock() - job.pod.created_at
            self._cluster.bind(job, *choice)
            self._ledger.record(self._t, "bind", pod=name, node=host.node.name, cards=list(job.shares))
            self._ledger.note_cards(self._t, host.node.name, host.info.cards)
            job.ends_at, self._pods_moved_at = self._t + job.remaining, self._t
            self._running += 1
            self._at(job.ends_at, partial(self._end, job, job.pod.uid))
            self._changed()

    def _end(self, job: Job, uid: str) -> None:
        if job.pod.uid == uid:
            self._leave(job, "end")
            self._done += 1

    def _leave(self, job: Job, event: str) -> None:
        host = job.host
        assert host
        self._cluster.unbind(job)
        self._ledger.record(self._t, event, pod=job.row.name)
        self._ledger.note_cards(self._t, host.node.name, host.info.cards)
        self._opened[host], self._pods_moved_at = None, self._t
        self._running -= 1
        self._changed()
