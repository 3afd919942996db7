"""A model of the cluster-autoscaler's loop, after its source at 1.36. It fits pods by a node's totals."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from autoscaler_adapter.model.cluster import Node
from autoscaler_adapter.model.names import GPU, SCALE_DOWN_DISABLED
from autoscaler_adapter.model.pool import STOCK_PROVISION_SECONDS, ScalingOptions
from autoscaler_adapter.pools.state import NodeGroupView
from autoscaler_adapter.sharing.modes import sharing_for
from autoscaler_adapter.simulation.cluster import Host, Job, SimulatedCluster
from autoscaler_adapter.simulation.scenario import Scenario, Workload
from autoscaler_adapter.simulation.scheduler import admits

_NEW_POD_SECONDS, _NEW_GPU_POD_SECONDS = 2.0, 30.0
"""It does nothing for pods younger than this, as more may come."""

Views = Mapping[str, NodeGroupView]


@dataclass(slots=True)
class Actions:
    """What one loop does."""

    increases: dict[str, int] = field(default_factory=dict)
    removals: list[Host] = field(default_factory=list)
    next_timer: float = math.inf
    """The earliest time at which it would act otherwise, with nothing else changed."""


@dataclass(slots=True, eq=False)
class _Totals:
    """A node in the autoscaler's snapshot, which its simulations add pods to."""

    node: Node
    requested: Counter[str]
    jobs: list[Job]


class Autoscaler:
    """Decides one loop after another. The caller carries out the Actions."""

    def __init__(self, scenario: Scenario, workload: Workload, cluster: SimulatedCluster) -> None:
        self._flags = flags = scenario.flags.under(scenario.config)
        self._config, self._workload, self._cluster = scenario.config, workload, cluster
        self.defaults = ScalingOptions(
            flags.scale_down_utilization_threshold,
            flags.scale_down_gpu_utilization_threshold,
            flags.scale_down_unneeded_time,
            provision_seconds=max(STOCK_PROVISION_SECONDS, 2 * scenario.boot_seconds),
            ignore_daemon_sets=True,
        )
        """The flags that it sends to the adapter."""
        self._ignored = {
            name for pool in scenario.pools for name in sharing_for(pool.sharing).ignored_by_autoscaler
        }
        self._grown_at: dict[str, float] = {}
        self._unneeded_since: dict[str, float] = {}
        self._recheck_at: dict[str, float] = {}

    def run_once(self, views: Views, now: float) -> Actions:
        """As the autoscaler's RunOnce: scale-up for pods, then scale-down, then the pools' minimum sizes."""
        actions, hosts = Actions(), self._cluster.hosts.values()
        nodes = {h: _Totals(h.node, h.requested, h.jobs) for h in hosts if not h.node.deleting}
        paused = False
        if pods := self._unschedulable(nodes, views, now):
            gpu_pods = [job for job in pods if GPU in job.pod_class.requests]
            acts_at = max(
                min(job.pod.created_at for job in group) + seconds
                for group, seconds in ((pods, _NEW_POD_SECONDS), (gpu_pods, _NEW_GPU_POD_SECONDS))
                if group
            )
            if paused := now < acts_at:
                actions.next_timer = acts_at
            else:
                actions.increases = self._scale_up(pods, views)
        self._grown_at |= dict.fromkeys(actions.increases, now)
        self._find_unneeded(nodes, views, now)
        if not paused:
            self._scale_down(views, now, actions)
        for key, view in views.items():
            if (short := view.bounds.min_size - view.state.target) > actions.increases.get(key, 0):
                actions.increases[key], self._grown_at[key] = short, now
        actions.next_timer = min([actions.next_timer, *self._recheck_at.values()])
        return actions

    def _unschedulable(self, nodes: Mapping[Host, _Totals], views: Views, now: float) -> list[Job]:
        """Puts the waiting pods on existing and upcoming nodes, and returns those that are left."""
        if not (waiting := self._cluster.waiting):
            return []
        joined = Counter(host.pool.id for host in self._cluster.hosts.values())
        room = list(nodes.values())
        for key, view in views.items():
            room += (self._template(key) for _ in range(view.state.target - joined[key]))
        left, full = [], set()
        for job in waiting:
            if job.pod_class in full or not self._place(job, room):
                full.add(job.pod_class)
                left.append(job)
        return [
            job for job in left if now - job.pod.created_at >= self._config.new_pod_scale_up_delay_seconds
        ]

    def _scale_up(self, pods: list[Job], views: Views) -> dict[str, int]:
        """Grows one pool: the one whose new nodes waste least, as the default expander does."""
        options = []
        for key, view in views.items():
            new, empty = list[_Totals](), self._template(key)
            if (allowed := view.bounds.max_size - view.state.target) <= 0:
                continue
            for job in sorted(pods, key=lambda job: -_size(job, empty.node)):
                if len(new) < allowed and self._fits(job, empty) and not any(self._fits(job, n) for n in new):
                    new.append(self._template(key))
                self._place(job, new)
            if new:
                used = sum(_size(job, empty.node) for each in new for job in each.jobs) / len(new)
                options.append((-used, key, len(new)))
        return {key: count for _, key, count in sorted(options)[:1]}

    def _find_unneeded(self, nodes: dict[Host, _Totals], views: Views, now: float) -> None:
        self._recheck_at = {name: at for name, at in self._recheck_at.items() if now < at}
        before, self._unneeded_since = self._unneeded_since, {}
        candidates = [
            host
            for host, totals in nodes.items()
            if host.node.annotations.get(SCALE_DOWN_DISABLED) != "true"
            and host.node.name not in self._recheck_at
            and views[host.pool.id].state.target > views[host.pool.id].bounds.min_size
            and self._is_underutilized(host, totals, views[host.pool.id].options)
        ]
        candidates.sort(key=lambda host: (bool(nodes[host].jobs), host.node.name not in before))
        for host in candidates:
            name, others = host.node.name, [each for other, each in nodes.items() if other is not host]
            if self._place_all(nodes[host].jobs, others):
                del nodes[host]
                self._unneeded_since[name] = before.get(name, now)
            else:
                self._recheck_at[name] = now + self._flags.unremovable_node_recheck_timeout

    def _is_underutilized(self, host: Host, totals: _Totals, own: ScalingOptions) -> bool:
        allocatable = host.node.allocatable
        if allocatable.get(GPU):
            names, limits = [GPU], (own.gpu_utilization_threshold, self.defaults.gpu_utilization_threshold)
        else:
            names, limits = (
                ["cpu", "memory"],
                (own.utilization_threshold, self.defaults.utilization_threshold),
            )
        limit = next(each for each in limits if each is not None)
        used = (sum(job.pod_class.requests.get(n, 0) for job in totals.jobs) / allocatable[n] for n in names)
        return max(used) <= limit

    def _scale_down(self, views: Views, now: float, actions: Actions) -> None:
        flags, hosts = self._flags, self._cluster.hosts
        going = [host for host in hosts.values() if host.node.deleting]
        for name, since in self._unneeded_since.items():
            host = hosts[name]
            key, unneeded = host.pool.id, host.pool.options.unneeded_seconds
            grown = [self._grown_at.get(key, -math.inf)]
            grown += () if flags.scale_down_delay_type_local else self._grown_at.values()
            # The unneeded time must have passed, not just be reached.
            due = math.nextafter(
                since + (flags.scale_down_unneeded_time if unneeded is None else unneeded), math.inf
            )
            due = max(due, max(grown) + flags.scale_down_delay_after_add)
            if now >= due and (
                len(going) < flags.max_scale_down_parallelism
                and not (host.jobs and sum(bool(each.jobs) for each in going) >= flags.max_drain_parallelism)
                and views[key].state.target - sum(e.pool.id == key for e in going)
                > views[key].bounds.min_size
            ):
                going.append(host)
                actions.removals.append(host)
            elif now < due:
                actions.next_timer = min(actions.next_timer, due)

    def _template(self, pool_id: str) -> _Totals:
        empty, requested = self._workload.empty_nodes[pool_id], Counter[str]()
        for pod in empty.pods:
            requested.update(pod.spec.requests(), pods=1)
        return _Totals(empty.node, requested, [])

    def _fits(self, job: Job, totals: _Totals) -> bool:
        allocatable, requested = totals.node.allocatable, totals.requested
        return all(
            requested.get(name, 0) + amount <= allocatable.get(name, 0) or name in self._ignored
            for name, amount in job.pod_class.requests.items()
        ) and admits(totals.node, job.pod)

    def _place(self, job: Job, nodes: Iterable[_Totals]) -> bool:
        """Adds the pod to the first node that holds it. The real node's own counts are left alone."""
        if totals := next((each for each in nodes if self._fits(job, each)), None):
            totals.requested, totals.jobs = totals.requested.copy(), [*totals.jobs, job]
            totals.requested.update(job.pod_class.requests)
        return totals is not None

    def _place_all(self, jobs: list[Job], nodes: Collection[_Totals]) -> bool:
        before = [(each, each.requested, each.jobs) for each in nodes] if jobs else []
        if all(self._place(job, nodes) for job in jobs):
            return True
        for each, requested, hosted in before:
            each.requested, each.jobs = requested, hosted
        return False


def _size(job: Job, node: Node) -> float:
    return sum(
        job.pod_class.requests.get(name, 0) / (node.allocatable[name] or 1) for name in ("cpu", "memory")
    )
