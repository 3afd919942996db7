"""Answers, for one moment of a cluster: what fits where, what to buy, and what may go. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple

from autoscaler_adapter.model.autoscaler import AutoscalerFlags
from autoscaler_adapter.model.cluster import Cluster, DaemonSet, Node, Pod
from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.plan import CardUsage, Placement, Plan, PlannedNode, Room, Supply
from autoscaler_adapter.model.sharing import SharingSettings
from autoscaler_adapter.planner import drains
from autoscaler_adapter.planner.admitted_pods import plan_within_queues
from autoscaler_adapter.planner.binpacking import Packing, pack
from autoscaler_adapter.planner.drain_rules import DrainContext
from autoscaler_adapter.planner.equivalence import PodClass
from autoscaler_adapter.planner.framework import Framework, refusal
from autoscaler_adapter.planner.node_info import NodeInfo
from autoscaler_adapter.planner.options import (
    ExpansionOption,
    Footprint,
    make_options,
    why_unplaceable,
)
from autoscaler_adapter.planner.prices import Prices
from autoscaler_adapter.planner.purchase import purchase
from autoscaler_adapter.planner.queue import Load
from autoscaler_adapter.planner.snapshot import LiveNode, Snapshot, claimed_nodes
from autoscaler_adapter.planner.state import ClusterState
from autoscaler_adapter.sharing.base import Misfit
from autoscaler_adapter.sharing.modes import sharing_for

_NO_LIMIT = 10**9
_MOST_ROOM = 200
"""A replacement looks for room on so many nodes, the emptiest."""


class Explanation(NamedTuple):
    """Why one pod does not fit each pool's new node and each existing node. None where it fits."""

    pools: Mapping[str, Misfit | None]
    nodes: Mapping[str, Misfit | None]


class Planner:
    """Answers questions about one moment of a cluster and its pools."""

    def __init__(
        self,
        cluster: Cluster,
        supplies: Sequence[Supply],
        *,
        sharing: SharingSettings,
        max_nodes_total: int | None = None,
        cache: Snapshot | None = None,
        flags: AutoscalerFlags = AutoscalerFlags(),
    ) -> None:
        """`sharing` holds for nodes of no pool. `max_nodes_total` counts all nodes, and coming ones."""
        self._cluster, self._supplies, self._max_nodes_total = cluster, supplies, max_nodes_total
        self._snapshot, self._flags = cache or Snapshot(), flags
        self._nodes = self._snapshot.read(cluster, supplies, sharing, flags.expendable_pods_priority_cutoff)
        self._settings = [*(supply.pool.sharing for supply in supplies), sharing]
        self.drained_to: set[str] = set()
        """The nodes that the drains of `review_drains` put pods on."""
        self._prepare(())

    def _prepare(self, more: Sequence[Pod]) -> None:
        """Prepares the filters, for the cluster's unbound pods and `more`."""
        pending = [
            *self._cluster.unbound,
            *(each.pod for each in self._cluster.all(DaemonSet).values()),
            *more,
        ]
        self._prepared_for = {id(pod.spec) for pod in pending}
        booting = frozenset[str]().union(*(supply.booting for supply in self._supplies))
        self._state = ClusterState(self._cluster, self._snapshot, pending, self._settings, booting)
        self._framework = Framework(self._state)
        self.__dict__.pop("_options", None)

    @cached_property
    def _options(self) -> list[ExpansionOption]:
        return make_options(self._supplies, self._framework)

    def wants_gpu(self, pod: Pod) -> bool:
        """Returns whether the pod asks for a GPU, by the names of any sharing system in use."""
        return self._wants_gpu(self._framework.class_of(pod))

    def usable_pools(self, pod: Pod) -> tuple[str, ...]:
        """Returns the pools whose empty new node could hold the pod, whatever their bounds."""
        pod_class = self._framework.class_of(pod)
        return tuple(each.id for each in self._options if isinstance(each.footprint(pod_class), Footprint))

    def totals_fit(self, pod: Pod, pool_id: str, copies: Iterable[Node]) -> bool:
        """Returns whether the autoscaler could take a new node of the pool to hold the pod, by its totals.

        `copies` are the other nodes that it may use as the template.
        """
        pod_class = self._framework.class_of(pod)
        ignored = {"pods"}.union(*(sharing_for(each).ignored_by_autoscaler for each in self._settings))
        option = next(each for each in self._options if each.id == pool_id)
        # It copies a live node's slices, and then serves these names from them.
        ignored.update(option.supply.pool.sharing.extended_resources)
        asked = [each for each in pod_class.requests.items() if each[0] not in ignored]
        return any(
            all(amount <= info.node.allocatable.get(name, 0) for name, amount in asked)
            and not refusal(self._framework.checks(pod_class).node, info)
            for info in chain(option.variants, (replace(option.info, node=node) for node in copies))
        )

    def nodes_to_hold(self, pods: Iterable[Pod], pool_id: str) -> int:
        """Returns how many new nodes of the pool would hold those of the pods that fit one."""
        limits = {option: _NO_LIMIT for option in self._options if option.id == pool_id}
        return pack(Counter(map(self._framework.class_of, pods)), limits, _NO_LIMIT).nodes().total()

    def one_of_each_class(self, pods: Iterable[Pod]) -> list[Pod]:
        return list({self._framework.class_of(pod): pod for pod in pods}.values())

    def fits(self, pod: Pod, node_name: str) -> bool:
        """Returns whether the node, as it stands, would take the pod."""
        node = self._nodes.get(node_name)
        return node is not None and self._misfit_on(node, self._framework.class_of(pod)) is None

    def node(self, name: str) -> LiveNode:
        return self._nodes[name]

    def usage(self, node_name: str) -> CardUsage | None:
        """Returns how full the node's cards are, or None if it has none."""
        return node.usage if (node := self._nodes.get(node_name)) else None

    def explain(self, pod: Pod) -> Explanation:
        """Returns what keeps the pod, by itself, off each pool's new node and each existing node."""
        pod_class = self._framework.class_of(pod)
        return Explanation(
            {option.id: self._misfit_in(option, pod_class) for option in self._options},
            {name: self._misfit_on(self._nodes[name], pod_class) for name in sorted(self._nodes)},
        )

    def notices(self, pods: Sequence[Pod]) -> list[str]:
        """Returns what the filters had to assume about pods from files, each thing once."""
        return list(dict.fromkeys(chain(*(self._framework.notices(pod) for pod in pods if not pod.admitted))))

    def plan(self, waiting: Sequence[Pod], closed: Collection[str] = ()) -> Plan:
        """Returns a placement, on no `closed` node, or a reason for each pod. Their order is immaterial."""
        # The pods need not be in the cluster, and may select each other.
        if any(id(pod.spec) not in self._prepared_for for pod in waiting):
            self._prepare(waiting)
        templates = [supply.pool.template for supply in self._supplies]
        return plan_within_queues(waiting, self._cluster, templates, partial(self._plan_pods, closed=closed))

    def review_drains(
        self,
        plan: Plan,
        thresholds: Mapping[str, float],
        ranks: Mapping[str, int] = EMPTY,
        unremovable: Collection[str] = (),
        closed: Collection[str] = (),
        spare: Sequence[Pod] = (),
    ) -> dict[str, str]:
        """Returns which of the nodes, each given with its GPU utilisation threshold, must stay, and why.

        The lowest in rank is let go first, then the empty, the emptiest, and the earliest; last come those
        that the autoscaler would not remove anyway. The rest can go together, or any part of them.
        The `closed` nodes are no room. `spare` are the plan's pods that are not in the cluster.
        """
        planned = {each.node for each in plan.placements.values() if each.room is Room.EXISTING}
        planned.update(claimed_nodes(self._cluster))
        kept, candidates = {}, []
        for name, threshold in thresholds.items():
            if (node := self._nodes.get(name)) is None or node.info.node.deleting:
                continue
            if reason := self._must_stay(node, threshold, name in planned):
                kept[name] = reason
            else:
                candidates.append(node)
        candidates.sort(key=lambda n: (ranks.get(n.info.node.name, 0), bool(n.movable), n.fullness))
        candidates.sort(key=lambda node: node.info.node.name in unremovable)
        leaving = [node for node in self._nodes.values() if node.info.node.deleting]
        room = [info for info in self._room_after(plan, spare) if info.node.name not in closed]
        reviewed, self.drained_to = drains.review(room, candidates, leaving, self._framework, unremovable)
        self._state.undo()
        return kept | reviewed

    def offer_to(self, prices: Prices) -> None:
        """Tells `prices` which new nodes can be had in this pass."""
        prices.begin_pass(
            self._supplies, self._cluster.all(DaemonSet), self._nodes_allowed(), lambda: self._options
        )

    def is_at_total_limit(self) -> bool:
        return not self._nodes_allowed()

    def classes_of(self, nodes: Iterable[LiveNode], more: Iterable[Pod] = ()) -> list[PodClass]:
        """Returns the class of each pod of the nodes that would need another node, and of `more`."""
        return [*chain(*map(self._framework.movable, nodes)), *map(self._framework.class_of, more)]

    def is_fully_modelled(self, node: LiveNode) -> bool:
        return not any(self._framework.unmodelled(each, node.info) for each in self._framework.movable(node))

    def room_among(self, names: Collection[str]) -> list[NodeInfo]:
        """Returns some of the named nodes that take pods, fullest first."""
        infos = [node.info for node in self._room if node.info.node.name in names][-_MOST_ROOM:]
        return [info for info in infos if not any(card.doubt for card in info.cards)]

    def left_over(self, node: LiveNode, room: Sequence[NodeInfo]) -> list[PodClass]:
        """Returns about which of the node's pods the other nodes of `room` would not take."""
        infos, left = [info for info in room if info is not node.info], []
        for pod_class in self._framework.movable(node):
            tries = ((at, self._framework.try_add(info, pod_class)) for at, info in enumerate(infos))
            if found := next(((at, after) for at, after in tries if isinstance(after, NodeInfo)), None):
                infos[found[0]] = found[1]
            else:
                left.append(pod_class)
        return left

    def plan_replacement(self, old: Sequence[LiveNode], room: Sequence[NodeInfo]) -> Iterator[Plan]:
        """Yields plans for the old nodes' pods, dearer each time.

        The first is the cheapest packing, which may hold for one order of eviction alone. The others have
        one more node, which it leaves empty.
        """
        closed = self._nodes.keys() - {info.node.name for info in _without(old, room)}
        plan = self._plan_pods([pod for node in old for pod in node.movable], closed)
        if plan.unplaceable or any(
            each.unmodelled or each.room is Room.COMING for each in plan.placements.values()
        ):
            return
        yield plan
        for option in sorted(self._options, key=lambda each: each.cost):
            scale_up = Counter(plan.scale_up) + Counter([option.id])
            if scale_up[option.id] <= option.headroom and scale_up.total() <= self._nodes_allowed():
                price = plan.cost_per_hour + option.supply.pool.price_per_hour
                yield replace(plan, scale_up=scale_up, cost_per_hour=price)

    def would_drain(self, old: Sequence[LiveNode], room: Sequence[NodeInfo], new: Mapping[str, int]) -> bool:
        """Returns whether the scheduler's own policy would place the old nodes' pods, given `new` nodes."""
        added = [
            option.variants[0].named(f"{option.id}/{at}")
            for option in self._options
            for at in range(new.get(option.id, 0))
        ]
        for info in added:
            self._state.add_node(info)
        kept, _ = drains.review([*_without(old, room), *added], old, (), self._framework)
        self._state.undo()
        return not kept

    def drain_context(self, now: float) -> DrainContext:
        return self._snapshot.drain_context(self._cluster, self._flags, now)

    def _misfit_in(self, option: ExpansionOption, pod_class: PodClass) -> Misfit | None:
        if isinstance(footprint := option.footprint(pod_class), Misfit):
            return footprint
        return found if isinstance(found := option.variant_for(pod_class), Misfit) else None

    def _misfit_on(self, node: LiveNode, pod_class: PodClass) -> Misfit | None:
        return Misfit("node", node.closed) if node.closed else self._framework.misfit(node.info, pod_class)

    def _wants_gpu(self, pod_class: PodClass) -> bool:
        requests = (pod_class.demand(system).request for system in self._framework.systems)
        return any(request is not None for request in requests)

    @cached_property
    def _room(self) -> list[LiveNode]:
        """The nodes that take pods, fullest first."""
        usable = (node for node in self._nodes.values() if not node.closed)
        return sorted(usable, key=lambda node: (-node.score, node.info.node.name))

    def _nodes_allowed(self) -> int:
        if self._max_nodes_total is None:
            return _NO_LIMIT
        unlisted = 0
        for supply in self._supplies:
            # A node that is on its way may be in the cluster already, and must not count twice.
            nodes = [self._nodes[name] for name in supply.nodes if name in self._nodes]
            lasting = [node for node in nodes if not node.info.node.deleting]
            usable = sum(not node.closed for node in lasting)
            unlisted += min(
                max(max(supply.size, supply.upcoming + usable) - len(lasting), 0), supply.upcoming
            )
        return max(self._max_nodes_total - len(self._nodes) - unlisted, 0)

    def _plan_pods(self, pods: Sequence[Pod], closed: Collection[str]) -> Plan:
        if not pods:
            return Plan()
        queues: dict[PodClass, list[Pod]] = defaultdict(list)
        for pod in pods:
            queues[self._framework.class_of(pod)].append(pod)
        wanted = {pod_class: len(queue) for pod_class, queue in queues.items()}
        room = [node.info for node in self._room if node.info.node.name not in closed]
        packing = purchase(wanted, room, self._options, self._nodes_allowed(), self._framework)
        builder = _PlanBuilder(queues, self._framework)
        for load in packing.existing:
            name = load.info.node.name
            builder.place(load, name, Room.EXISTING, self._nodes[name].pool)
        builder.place_on_new_nodes(packing)
        bought = packing.nodes() - Counter({option: option.supply.upcoming for option in self._options})
        unplaceable: dict[str, str] = {}
        for pod_class in packing.left:
            gpu, refusals = self._wants_gpu(pod_class), packing.refusals.get(pod_class, {})
            reason = why_unplaceable(pod_class, self._options, bought, self._max_nodes_total, gpu, refusals)
            unplaceable.update((pod.key, reason) for pod in builder.queues[pod_class])
        return Plan(
            {option.id: bought[option] for option in self._options if bought[option]},
            builder.placements,
            unplaceable,
            sum(option.supply.pool.price_per_hour * bought[option] for option in self._options),
            tuple(builder.nodes.values()),
        )

    def _must_stay(self, node: LiveNode, threshold: float, planned: bool) -> str | None:
        if node.fullness > threshold and node.movable:
            return "its cards are fuller than the GPU utilisation threshold"
        if planned:
            return "a waiting pod is planned on it"
        for pod_class in dict.fromkeys(self._framework.movable(node)):
            unmodelled = self._framework.unmodelled(pod_class, node.info)
            if unmodelled and self._wants_gpu(pod_class):
                return f"a GPU pod on it may fit nowhere else, as this is not modelled: {unmodelled[0]}"
        return None

    def _room_after(self, plan: Plan, spare: Sequence[Pod]) -> list[NodeInfo]:
        """Adds the plan's pods to the state, and returns the nodes with them, but for those in doubt."""
        infos = {node.info.node.name: node.info for node in self._room}
        waiting = {pod.key: pod for pod in chain(self._cluster.unbound, spare)}
        for key, placement in plan.placements.items():
            if placement.room is Room.EXISTING and placement.node in infos:
                pod_class = self._framework.class_of(waiting[key]) if key in waiting else None
                after = pod_class and self._framework.try_add_prefiltered(infos[placement.node], pod_class)
                if isinstance(after, NodeInfo):
                    infos[placement.node] = after
                    self._state.add_pod(after.pods[-1], after.node)
                else:
                    del infos[placement.node]
        return [info for info in infos.values() if not any(card.doubt for card in info.cards)]


def _without(nodes: Sequence[LiveNode], room: Sequence[NodeInfo]) -> list[NodeInfo]:
    return [info for info in room if all(info is not node.info for node in nodes)]


class _PlanBuilder:
    """Turns numbers of pods on nodes into named pods on named nodes."""

    def __init__(self, queues: Mapping[PodClass, list[Pod]], framework: Framework) -> None:
        self.queues = {pod_class: iter(queue) for pod_class, queue in queues.items()}
        """The pods of each class that are not placed yet."""
        self.placements: dict[str, Placement] = {}
        self.nodes: dict[str, PlannedNode] = {}
        self._framework = framework

    def place(
        self, load: Load, name: str, room: Room, pool: str | None, option: ExpansionOption | None = None
    ) -> None:
        self.nodes[name] = PlannedNode(name, room, pool, load.info.cards)
        for pod_class, count in load.pods:
            unmodelled = self._framework.unmodelled(pod_class, load.info)
            if option and isinstance(footprint := option.footprint(pod_class), Footprint):
                unmodelled += tuple(each for each in footprint.unmodelled if each not in unmodelled)
            placement = Placement(room, name, pool, unmodelled)
            for pod in islice(self.queues[pod_class], count):
                self.placements[pod.key] = placement

    def place_on_new_nodes(self, packing: Packing) -> None:
        used: Counter[ExpansionOption] = Counter()
        for option, load, copies in packing.batches:
            for _ in range(copies):
                used[option] += 1
                beyond = used[option] - option.supply.upcoming
                room, number = (Room.NEW, beyond) if beyond > 0 else (Room.COMING, used[option])
                # No real node has a slash in its name.
                self.place(load, f"{option.id}/{room}-{number}", room, option.id, option)
