"""What a new node of each pool offers, and what each shape would use of it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from autoscaler_adapter.model.cluster import Cluster, Pod
from autoscaler_adapter.model.plan import Supply
from autoscaler_adapter.model.sharing import UNKNOWN_MEMORY_MIB
from autoscaler_adapter.planner.equivalence import Keys, PodClass, PodClasses
from autoscaler_adapter.planner.node_info import NodeInfo, card_shares
from autoscaler_adapter.planner.selectors import node_refusal
from autoscaler_adapter.sharing.base import Misfit, Request
from autoscaler_adapter.sharing.modes import sharing_for

WHOLE = 2**20
"""A whole node, in the unit of shares."""
TIER = 2**64
"""Above any sum of prices. Costs are whole numbers, so a priority can outweigh every price exactly."""
_HOST_RESOURCES = ("cpu", "memory", "pods")


class Footprint(NamedTuple):
    shares: tuple[int, ...]
    """Of the node's slots, card memory, cores, cpu, memory and pods."""
    doubts: tuple[str, ...]
    """Unknown figures of the pool that bear on the fit."""


@dataclass(eq=False)
class ExpansionOption:
    supply: Supply
    host: NodeInfo
    """With its DaemonSets."""
    cost: int
    _footprints: dict[PodClass, Footprint | Misfit] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.id = self.supply.pool.id
        self.priority = self.supply.pool.priority
        self.headroom = 0 if self.supply.paused else max(self.supply.max_size - self.supply.size, 0)
        self._taken = card_shares(self.host.cards)

    def footprint(self, shape: PodClass) -> Footprint | Misfit:
        """Of one pod, alone on the node."""
        if (known := self._footprints.get(shape)) is None:
            after = self.host.try_add(shape)
            known = (
                after if isinstance(after, Misfit) else Footprint(self._shares(after), self._doubts(shape))
            )
            self._footprints[shape] = known
        return known

    def _shares(self, after: NodeInfo) -> tuple[int, ...]:
        free = self.host.free
        shares = [now - before for now, before in zip(card_shares(after.cards), self._taken, strict=True)]
        shares += [1 - after.free[name] / free[name] if free.get(name) else 0 for name in _HOST_RESOURCES]
        return tuple([int(share * WHOLE) for share in shares])

    def _doubts(self, shape: PodClass) -> tuple[str, ...]:
        request, gpus = shape.demand(self.host.sharing).request, self.supply.pool.gpus
        if not isinstance(request, Request) or gpus is None:
            return ()
        doubts = []
        if request.memory_mib and self.host.cards[0].memory_mib in (0, UNKNOWN_MEMORY_MIB):
            doubts.append(f"the unknown card memory of pool {self.id}")
        if request.selector and not gpus.model.nvml_name:
            doubts.append(f"the unknown card name of pool {self.id}")
        return tuple(doubts)


def make_options(
    cluster: Cluster, supplies: Sequence[Supply], shapes: PodClasses, keys: Keys
) -> list[ExpansionOption]:
    """In the order of their ids."""
    priorities = sorted({supply.pool.priority for supply in supplies}, reverse=True)
    offers = []
    for supply in sorted(supplies, key=lambda each: each.pool.id):
        pool = supply.pool
        system = sharing_for(pool.sharing)
        host = NodeInfo.of(
            pool.template, system, system.new_cards(pool.gpus) if pool.gpus else (), (), shapes
        )
        for pod in _residents(cluster, supply):
            after = host.try_add_prefiltered(shapes.of(pod, keys))
            host = host if isinstance(after, Misfit) else after
        # The 1 makes fewer nodes win where prices tie, or are 0.
        microdollars = round(min(pool.price_per_hour, 1e6) * 1e6) + 1
        offers.append(ExpansionOption(supply, host, microdollars * TIER ** priorities.index(pool.priority)))
    return offers


def _residents(cluster: Cluster, supply: Supply) -> list[Pod]:
    """The pods that a new node starts with. A live node shows static pods, and DaemonSets not given."""
    sets = [each.pod for each in cluster.daemon_sets if not node_refusal(each.pod.spec, supply.pool.template)]
    known = {(pod.namespace, pod.name) for pod in sets}
    sample = min((name for name in supply.nodes if name in cluster.pods_by_node), default="")
    return sets + [
        pod
        for pod in cluster.pods_by_node.get(sample, ())
        if pod.owner
        and pod.tied_to_node
        and not pod.deleting
        and (pod.namespace, pod.owner.name) not in known
    ]


def choices(shape: PodClass, offers: Sequence[ExpansionOption]) -> Mapping[ExpansionOption, Footprint]:
    """The offers that hold the shape. One that only may is left out where another surely does."""
    fitting = {offer: mark for offer in offers if not isinstance(mark := offer.footprint(shape), Misfit)}
    return {offer: mark for offer, mark in fitting.items() if not mark.doubts} or fitting


_MOST_CLAUSES = 4
_GPU_DOMAINS = ("nvidia.com/", "volcano.sh/")


def why_unplaceable(
    shape: PodClass,
    offers: Sequence[ExpansionOption],
    bought: Counter[ExpansionOption],
    max_nodes_total: int | None,
    wants_gpu: bool,
) -> str:
    if usable := choices(shape, offers):
        return _joined([_bound(offer, bought[offer], max_nodes_total) for offer in usable])
    if wants_gpu:
        offers = [offer for offer in offers if offer.host.cards]
    if not offers:
        return f"fits on no node, and there is no {'GPU ' * wants_gpu}pool to grow"
    nearest: dict[str, tuple[Misfit, ExpansionOption]] = {}
    for offer in offers:
        misfit = offer.footprint(shape)
        assert isinstance(misfit, Misfit)
        if misfit.resource not in nearest or misfit.available > nearest[misfit.resource][0].available:
            nearest[misfit.resource] = misfit, offer
    return _joined([_shortfall(shape, *each) for each in nearest.values()])


def _shortfall(shape: PodClass, misfit: Misfit, offer: ExpansionOption) -> str:
    if misfit is shape.demand(offer.host.sharing).request:
        return misfit.text
    mode = offer.supply.pool.sharing.mode
    hint = f", whose sharing mode is {mode}" if misfit.resource.startswith(_GPU_DOMAINS) else ""
    return f"{misfit.text}, in pool {offer.id}{hint}"


def _bound(offer: ExpansionOption, bought: int, max_nodes_total: int | None) -> str:
    supply = offer.supply
    if supply.paused:
        return f"pool {offer.id} would hold it, but is paused: {supply.paused}"
    if bought >= offer.headroom or max_nodes_total is None:
        return f"pool {offer.id} would hold it, but may not grow past its max of {supply.max_size}"
    return f"a new node would hold it, but the cluster may not grow past maxNodesTotal, {max_nodes_total}"


def _joined(clauses: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(clauses))
    more = ["and likewise in other pools"] * (len(distinct) > _MOST_CLAUSES)
    return "; ".join(distinct[:_MOST_CLAUSES] + more)
