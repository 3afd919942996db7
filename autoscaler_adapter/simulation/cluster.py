"""The cluster in memory: it stands for the API server, and is the decision core's cache."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from autoscaler_adapter.model.cluster import Cluster, DaemonSet, Node, Owner, Pod
from autoscaler_adapter.model.devices import PodResourceClaim
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.names import HOSTNAME_LABEL
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.model.sharing import Card, Cards
from autoscaler_adapter.model.taints import Taint
from autoscaler_adapter.model.trace import TracePod
from autoscaler_adapter.planner.equivalence import PodClass
from autoscaler_adapter.planner.node_info import NodeInfo, score
from autoscaler_adapter.sharing.modes import sharing_for
from autoscaler_adapter.simulation.device_plugin import allocated_devices, allocation, gpu_groups, registered

_V = TypeVar("_V")


@dataclass(slots=True, eq=False)
class Job:
    """One row of the trace, across the pods that run it: an eviction replaces its pod."""

    row: TracePod
    pod_class: PodClass
    pod: Pod
    remaining: float
    """Seconds still to run, as of its latest binding."""
    host: "Host | None" = None
    shares: dict[int, Card] = field(default_factory=dict)
    """By the card's index, what it has booked there."""
    ends_at: float | None = None


@dataclass(slots=True, eq=False)
class Host:
    """A node, with what the scheduler has booked on it."""

    node: Node
    pool: Pool
    info: NodeInfo
    daemons: tuple[Pod, ...]
    jobs: list[Job] = field(default_factory=list)
    requested: Counter[str] = field(default_factory=Counter)
    """By all its pods, in sum."""
    score: float = 0.0


class SimulatedCluster:
    """Nodes and pods. What does not change stays the same object, as the core's caches need."""

    def __init__(self, daemon_sets: Mapping[str, DaemonSet]) -> None:
        self.hosts: dict[str, Host] = {}
        self.waiting: list[Job] = []
        """Oldest first."""
        self._objects = {DaemonSet: daemon_sets}
        self._pods: dict[str, tuple[Pod, ...]] = {}
        self._snapshot: Cluster | None = None

    def snapshot(self) -> Cluster:
        if self._snapshot is None:
            nodes = FrozenMap({name: host.node for name, host in self.hosts.items()})
            unbound = tuple(job.pod for job in self.waiting)
            self._snapshot = Cluster(nodes, FrozenMap(self._pods), unbound, self._objects)
        return self._snapshot

    def stale_reason(self) -> None:
        return None

    def read_node(self, name: str | None, provider_id: str) -> Cluster:
        host = self.hosts.get(provider_id)
        return Cluster.of([host.node], self._pods[provider_id]) if host else Cluster()

    def join(self, name: str, pool: Pool, empty: NodeInfo, now: float) -> Host:
        """Adds a ready node, with its cards registered and its DaemonSets running."""
        node = new_node(name, pool, empty.cards, now)
        daemons = tuple(
            replace(pod, name=f"{pod.name}-{name}", owner=Owner("DaemonSet", pod.name), node_name=name)
            for pod in empty.pods
        )
        host = self.hosts[name] = Host(node, pool, replace(empty, pods=()), daemons)
        for pod in daemons:
            host.requested.update(pod.spec.requests(), pods=1)
        self._booked(host, host.info)
        return host

    def remove(self, name: str) -> None:
        del self.hosts[name]
        self._pods.pop(name, None)
        self._snapshot = None

    def update(self, node: Node) -> None:
        self.hosts[node.name].node, self._snapshot = node, None

    def enqueue(self, job: Job) -> None:
        self.waiting.append(job)
        self._snapshot = None

    def dequeue(self, job: Job) -> None:
        self.waiting.remove(job)
        self._snapshot = None

    def bind(self, job: Job, host: Host, after: NodeInfo) -> None:
        """Puts a waiting pod on the node, which is then as `after` has it."""
        job.shares = {
            at: Card(new[0] - old[0], new[1] - old[1], new[2] - old[2], *new[3:])
            for at, (old, new) in enumerate(zip(host.info.cards, after.cards, strict=True))
            if new.used_slots != old.used_slots
        }
        annotations = allocation(list(job.shares.values()), host.pool.sharing)
        job.pod = replace(job.pod, node_name=host.node.name, unschedulable=False, annotations=annotations)
        if job.row.annotations:
            labels = gpu_groups(list(job.shares.values()))
            job.pod = replace(job.pod, annotations=job.row.annotations, labels=labels)
        if results := [(job.pod.key, each) for each in allocated_devices(host.info.cards, after.cards)]:
            job.pod = replace(job.pod, resource_claims=(PodResourceClaim(job.pod.name),))
            self.update(replace(host.node, allocations=(*host.node.allocations, *results)))
        job.host = host
        self.dequeue(job)
        host.jobs.append(job)
        host.requested.update(job.pod_class.requests)
        self._booked(host, replace(after, pods=()))

    def terminate(self, job: Job) -> None:
        """Marks a running pod as being deleted. It holds its room until it is unbound."""
        assert job.host
        job.pod = replace(job.pod, deleting=True)
        self._booked(job.host, job.host.info)

    def unbind(self, job: Job) -> None:
        host, job.host = job.host, None
        assert host
        free, cards = dict(host.info.free), list(host.info.cards)
        for name, amount in job.pod_class.demand(host.info.sharing).amounts:
            free[name] += amount
        for at, share in job.shares.items():
            cards[at] = cards[at].booked(-share.used_slots, -share.used_memory_mib, -share.used_cores)
        host.jobs.remove(job)
        if host.node.devices:
            kept = tuple(each for each in host.node.allocations if each[0] != job.pod.key)
            self.update(replace(host.node, allocations=kept))
            cards = list(
                sharing_for(host.pool.sharing).live_cards(host.node, [each.pod for each in host.jobs])
            )
        host.requested.subtract(job.pod_class.requests)
        self._booked(host, replace(host.info, free=free, cards=tuple(cards)))

    def _booked(self, host: Host, info: NodeInfo) -> None:
        host.info, host.score, self._snapshot = info, score(info), None
        self._pods[host.node.name] = (*host.daemons, *(job.pod for job in host.jobs))


def new_node(name: str, pool: Pool, cards: Cards, now: float) -> Node:
    """Returns a node of the pool that has just joined, with these cards registered."""
    node = registered(pool.template, cards, pool.sharing)
    labels = merged(node.labels, {HOSTNAME_LABEL: name})
    return replace(node, name=name, labels=labels, provider_id=name, uid=name, created_at=now)


def patched(node: Node, body: Mapping[str, Any]) -> Node:
    """Returns the node as the API server would leave it after one of the core's merge patches."""
    metadata, spec = body["metadata"], body.get("spec", {})
    changes: dict[str, Any] = {
        key: merged(getattr(node, key), metadata[key])
        for key in ("labels", "annotations")
        if metadata.get(key)
    }
    for key, amounts in body.get("status", {}).items():
        changes[key] = merged(getattr(node, key), {name: n and int(n) for name, n in amounts.items()})
    if "unschedulable" in spec:
        changes["cordoned"] = bool(spec["unschedulable"])
    if "taints" in spec:
        changes["taints"] = tuple(
            Taint(each["key"], each.get("value", ""), each["effect"], each.get("timeAdded"))
            for each in spec["taints"] or ()
        )
    return replace(node, **changes)


def merged(mapping: Mapping[str, _V], changes: Mapping[str, _V | None]) -> FrozenMap[_V]:
    """Returns the mapping with the changes, of which None removes a key."""
    return FrozenMap({key: value for key, value in {**mapping, **changes}.items() if value is not None})
