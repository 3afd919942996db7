"""Answers, for one moment of a cluster: what fits where, what to buy, and what may go. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from autoscaler_adapter.model.cluster import Cluster, Pod
from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.plan import CardUsage, Placement, Plan, PlannedNode, Room, Supply
from autoscaler_adapter.model.sharing import SharingSettings
from autoscaler_adapter.planner import drains
from autoscaler_adapter.planner.binpacking import Packing, purchase
from autoscaler_adapter.planner.equivalence import PodClass
from autoscaler_adapter.planner.gangs import plan_whole_gangs
from autoscaler_adapter.planner.node_info import NodeInfo
from autoscaler_adapter.planner.options import ExpansionOption, Footprint, make_options, why_unplaceable
from autoscaler_adapter.planner.queue import Load, PodQueue, use_existing
from autoscaler_adapter.planner.snapshot import LiveNode, Snapshot, claimed_nodes
from autoscaler_adapter.planner.unmodelled import UnmodelledConstraints
from autoscaler_adapter.sharing.base import Misfit
from autoscaler_adapter.sharing.modes import sharing_for

_NO_LIMIT = 10**9


class Explanation(NamedTuple):
    """What keeps one pod, by itself, off each pool's new node and each existing node. None if it fits."""

    pools: Mapping[str, Misfit | None]
    nodes: Mapping[str, Misfit | None]


class Planner:
    def __init__(
        self,
        cluster: Cluster,
        supplies: Sequence[Supply],
        *,
        sharing: SharingSettings,
        max_nodes_total: int | None = None,
        cache: Snapshot | None = None,
    ) -> None:
        """`sharing` holds for nodes of no pool. `max_nodes_total` counts all nodes, and coming ones."""
        cache = cache or Snapshot()
        self._cluster, self._max_nodes_total = cluster, max_nodes_total
        self._nodes = cache.read(cluster, supplies, sharing)
        self._shapes = cache.shapes
        declared = [sharing_for(each) for each in (*(supply.pool.sharing for supply in supplies), sharing)]
        self._systems = list(
            dict.fromkeys(chain(declared, (node.host.sharing for node in self._nodes.values())))
        )
        self._pods_with_anti_affinity = [
            *(pod for node in self._nodes.values() for pod in node.host.pods_with_anti_affinity),
            *(pod for pod in cluster.unbound if pod.spec.anti_affinity),
            *(each.pod for each in cluster.daemon_sets),
        ]
        self._supplies = supplies
        self._doubts = UnmodelledConstraints(cluster, self._systems, self._pods_with_anti_affinity)
        self._offers = make_options(cluster, supplies, self._shapes, self._doubts.keys)

    def wants_gpu(self, pod: Pod) -> bool:
        """By the names of any sharing system in use."""
        return self._wants_gpu(self._shape(pod))

    def usable_pools(self, pod: Pod) -> tuple[str, ...]:
        """Those whose empty new node could hold it, whatever their bounds."""
        shape = self._shape(pod)
        return tuple(offer.id for offer in self._offers if isinstance(offer.footprint(shape), Footprint))

    def fits(self, pod: Pod, node_name: str) -> bool:
        node = self._nodes.get(node_name)
        return node is not None and _misfit_on(node, self._shape(pod)) is None

    def usage(self, node_name: str) -> CardUsage | None:
        """None for a node that has no cards."""
        node = self._nodes.get(node_name)
        return node.usage if node else None

    def explain(self, pod: Pod) -> Explanation:
        shape = self._shape(pod)
        marks = {offer.id: offer.footprint(shape) for offer in self._offers}
        return Explanation(
            {pool: mark if isinstance(mark, Misfit) else None for pool, mark in marks.items()},
            {name: _misfit_on(self._nodes[name], shape) for name in sorted(self._nodes)},
        )

    def plan(self, waiting: Sequence[Pod]) -> Plan:
        """Each pod gets a placement or a reason. The order of `waiting` makes no difference."""
        return plan_whole_gangs(waiting, self._cluster, self._plan_pods)

    def review_drains(
        self, plan: Plan, thresholds: Mapping[str, float], ranks: Mapping[str, int] = EMPTY
    ) -> dict[str, str]:
        """Of the candidates, each with its GPU utilisation threshold, those that must stay, and why.

        The lowest in rank is let go first, then the empty, the emptiest, and the earliest. The rest can go
        together, or any part of them.
        """
        planned = {each.node for each in plan.placements.values() if each.room is Room.EXISTING}
        planned.update(claimed_nodes(self._cluster))
        kept, candidates = {}, []
        for name, threshold in thresholds.items():
            if (node := self._nodes.get(name)) is None or node.host.node.deleting:
                continue
            if reason := self._must_stay(node, threshold, name in planned):
                kept[name] = reason
            else:
                candidates.append(node)
        candidates.sort(
            key=lambda node: (
                ranks.get(node.host.node.name, 0),
                bool(self._movable(node)),
                node.usage.fullness if node.usage else 0,
            )
        )
        leaving = (node for node in self._nodes.values() if node.host.node.deleting)
        return kept | drains.review(
            self._room_after(plan),
            {node.host.node.name: self._movable(node) for node in candidates},
            [shape for node in leaving for shape in self._movable(node)],
            self._systems,
        )

    def _shape(self, pod: Pod) -> PodClass:
        return self._shapes.of(pod, self._doubts.keys)

    def _movable(self, node: LiveNode) -> list[PodClass]:
        return node.movable(self._shapes, self._doubts.keys)

    def _wants_gpu(self, shape: PodClass) -> bool:
        return shape.kai_fraction or any(shape.demand(system).request is not None for system in self._systems)

    @cached_property
    def _room(self) -> list[LiveNode]:
        """The nodes that take pods, fullest first."""
        usable = (node for node in self._nodes.values() if not node.closed)
        return sorted(usable, key=lambda node: (-node.score, node.host.node.name))

    def _nodes_allowed(self) -> int:
        if self._max_nodes_total is None:
            return _NO_LIMIT
        unlisted = 0
        for supply in self._supplies:
            # A node that is on its way may be in the cluster already, and must not count twice.
            nodes = [self._nodes[name] for name in supply.nodes if name in self._nodes]
            lasting = [node for node in nodes if not node.host.node.deleting]
            usable = sum(not node.closed for node in lasting)
            unlisted += min(max(max(supply.size, supply.coming + usable) - len(lasting), 0), supply.coming)
        return max(self._max_nodes_total - len(self._nodes) - unlisted, 0)

    def _plan_pods(self, pods: Sequence[Pod]) -> Plan:
        if not pods:
            return Plan()
        doubts = self._doubts
        if pods_with_anti_affinity := [pod for pod in pods if pod.spec.anti_affinity]:
            # They need not be in the cluster.
            doubts = UnmodelledConstraints(
                self._cluster, self._systems, self._pods_with_anti_affinity + pods_with_anti_affinity
            )
        queues: dict[PodClass, list[Pod]] = defaultdict(list)
        for pod in pods:
            queues[self._shapes.of(pod, doubts.keys)].append(pod)
        wanted = {shape: len(queue) for shape, queue in queues.items()}
        loads: list[Load] = []
        if self._room:
            # A pod that no pool can serve has the first call on existing room.
            growing = [offer for offer in self._offers if offer.headroom or offer.supply.coming]
            loads, wanted = use_existing(PodQueue(wanted, growing, self._systems), self._room)
        packing = purchase(wanted, self._offers, self._nodes_allowed())
        draft = _PlanBuilder(queues, doubts)
        for load in loads:
            name = load.host.node.name
            draft.seat(load, name, Room.EXISTING, self._nodes[name].pool)
        draft.seat_on_new_nodes(packing)
        bought = packing.nodes() - Counter({offer: offer.supply.coming for offer in self._offers})
        unplaceable: dict[str, str] = {}
        for shape in packing.left:
            reason = why_unplaceable(
                shape, self._offers, bought, self._max_nodes_total, self._wants_gpu(shape)
            )
            unplaceable.update((pod.key, reason) for pod in draft.queues[shape])
        return Plan(
            {offer.id: bought[offer] for offer in self._offers if bought[offer]},
            draft.placements,
            unplaceable,
            sum(offer.supply.pool.price_per_hour * bought[offer] for offer in self._offers),
            tuple(draft.nodes.values()),
        )

    def _must_stay(self, node: LiveNode, threshold: float, planned: bool) -> str | None:
        if node.usage and node.usage.fullness > threshold and self._movable(node):
            return "its cards are fuller than the GPU utilisation threshold"
        if planned:
            return "a waiting pod is planned on it"
        for shape in dict.fromkeys(self._movable(node)):
            doubts = self._doubts.about(shape, node.host)
            if doubts and self._wants_gpu(shape):
                return f"a GPU pod on it may fit nowhere else, as this is not modelled: {doubts[0]}"
        return None

    def _room_after(self, plan: Plan) -> list[NodeInfo]:
        """With the plan's pods on it. A node whose state is in doubt is left out."""
        hosts = {node.host.node.name: node.host for node in self._room}
        waiting = {pod.key: pod for pod in self._cluster.unbound}
        for key, placement in plan.placements.items():
            if placement.room is Room.EXISTING and placement.node in hosts:
                after = (
                    hosts[placement.node].try_add_prefiltered(self._shape(waiting[key]))
                    if key in waiting
                    else None
                )
                if isinstance(after, NodeInfo):
                    hosts[placement.node] = after
                else:
                    del hosts[placement.node]
        return [host for host in hosts.values() if not any(card.doubt for card in host.cards)]


def _misfit_on(node: LiveNode, shape: PodClass) -> Misfit | None:
    after = Misfit("node", node.closed) if node.closed else node.host.try_add(shape)
    return after if isinstance(after, Misfit) else None


class _PlanBuilder:
    def __init__(self, queues: Mapping[PodClass, list[Pod]], doubts: UnmodelledConstraints) -> None:
        self.queues = {shape: iter(queue) for shape, queue in queues.items()}
        """The pods of each shape that have no seat yet."""
        self.placements: dict[str, Placement] = {}
        self.nodes: dict[str, PlannedNode] = {}
        self._doubts = doubts

    def seat(
        self, load: Load, name: str, room: Room, pool: str | None, offer: ExpansionOption | None = None
    ) -> None:
        self.nodes[name] = PlannedNode(name, room, pool, load.host.cards)
        for shape, count in load.pods:
            doubts = self._doubts.about(shape, load.host)
            if offer and isinstance(mark := offer.footprint(shape), Footprint):
                doubts += mark.doubts
            placement = Placement(room, name, pool, doubts)
            for pod in islice(self.queues[shape], count):
                self.placements[pod.key] = placement

    def seat_on_new_nodes(self, packing: Packing) -> None:
        used: Counter[ExpansionOption] = Counter()
        for offer, load, copies in packing.batches:
            for _ in range(copies):
                used[offer] += 1
                beyond = used[offer] - offer.supply.coming
                room, number = (Room.NEW, beyond) if beyond > 0 else (Room.COMING, used[offer])
                # No real node has a slash in its name.
                self.seat(load, f"{offer.id}/{room}-{number}", room, offer.id, offer)
