"""Decides which nodes the autoscaler must not remove, and which it must stop counting on."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from autoscaler_adapter.decide.node_states import NodeStates, Phase, PoolNodes
from autoscaler_adapter.decide.patches import has_foreign_mark
from autoscaler_adapter.decide.steering import Steering
from autoscaler_adapter.model.cluster import Node, Pod
from autoscaler_adapter.model.config import Consolidation
from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.names import GPU, KEEP_ANNOTATION, SCALE_DOWN_DISABLED
from autoscaler_adapter.model.plan import Plan, Room
from autoscaler_adapter.model.pool import STOCK_GPU_THRESHOLD, Pool, ScalingOptions
from autoscaler_adapter.planner.drain_rules import DrainContext, awaits_completion
from autoscaler_adapter.planner.drains import LOST_TURN
from autoscaler_adapter.planner.planner import Planner
from autoscaler_adapter.planner.snapshot import LiveNode
from autoscaler_adapter.sharing.live import is_served_by_dra

_KEPT_BY_USER = f"it has the annotation {KEEP_ANNOTATION}"
_AWAITED = "waiting pods count on it"
_RECHECKED_LATER = "its drain stopped working out a short while ago, and is tried again later"
STOCK_UNNEEDED_SECONDS = 600.0
_CARDS_UNKNOWN = "it has GPU pods, and its cards cannot be read"
_ON_COMPLETION = "a pod on it has safe-to-evict: on-completion"
_AT_MINIMUM = "its pool is at its minimum size"
_TOO_BUSY = "it is busier than the autoscaler's utilisation threshold"
BLOCKED = "the autoscaler will not evict a pod on it"


@dataclass(frozen=True, slots=True)
class Marks:
    """The annotations, taints and cordons that a planning pass wants on nodes."""

    keep: dict[str, str] = field(default_factory=dict)
    """Node to the reason why it stays."""
    idle: frozenset[str] = frozenset()
    broken: frozenset[str] = frozenset()
    replaced: Mapping[str, int] = EMPTY
    """Node to the time at which its replacement began."""


@dataclass(frozen=True, slots=True)
class Reserved:
    """What headroom and a replacement ask of the guard."""

    keep: Mapping[str, str] = EMPTY
    awaited: frozenset[str] = frozenset()
    """The pools whose upcoming nodes they count on."""
    replaced: frozenset[str] = frozenset()
    """Nodes that go first, however full, and are no room."""
    plan: Plan | None = None
    """For the waiting pods and `spare` together."""
    spare: Sequence[Pod] = ()
    """The pods that stand for headroom."""
    closed: frozenset[str] = frozenset()
    """Further nodes that are no room."""


@dataclass(frozen=True, slots=True)
class Review:
    """What the guard found out about the nodes that it weighed, beyond which of them to mark."""

    weighed: Collection[str] = ()
    unremovable: Mapping[str, str] = EMPTY
    """Node to the reason why the autoscaler would keep it even without a mark."""
    context: DrainContext | None = None


class Guard:
    """Decides, pass after pass, which nodes must stay."""

    def __init__(self) -> None:
        self.review = Review()
        """Of the last pass."""
        self._free: list[str] = []
        """The nodes with pods that the last pass let go."""
        self._recheck_at: dict[str, float] = {}

    def nodes_to_keep(
        self,
        planner: Planner,
        seen: NodeStates,
        steering: Steering,
        reserved: Reserved,
        autoscaler: ScalingOptions,
        consolidation: Consolidation,
        now: float,
    ) -> dict[str, str]:
        """Returns the nodes that get the scale-down-disabled mark, each with the reason."""
        awaited = {each.pool for each in steering.plan.placements.values() if each.room is Room.COMING}
        awaited |= reserved.awaited
        keep = dict(reserved.keep)
        thresholds: dict[str, float] = {}
        ranks: dict[str, int] = {}
        unremovable: dict[str, str] = {}
        self._recheck_at = {name: at for name, at in self._recheck_at.items() if now < at}
        context = planner.drain_context(now)
        for pool_id, pool in seen.pools.items():
            keep.update(_kept_outright(planner, seen, pool, pool_id in awaited))
            own = consolidation.gpu_utilization_threshold if consolidation.replace else None
            gpu = _first_set(
                pool.pool.options.gpu_utilization_threshold, own, autoscaler.gpu_utilization_threshold
            )
            at_minimum = pool.state.target <= pool.state.min_size
            for node in pool.nodes[Phase.USABLE] if pool.pool.gpus else ():
                if node.name in keep or has_foreign_mark(node):
                    continue
                if node.name in reserved.replaced:
                    thresholds[node.name], ranks[node.name] = math.inf, -1
                elif (live := planner.node(node.name)).movable and node.name in self._recheck_at:
                    keep[node.name] = _RECHECKED_LATER
                else:
                    thresholds[node.name] = gpu
                    # A node that is free to go stays so: a choice that flips never lets a timer run out.
                    ranks[node.name] = bool(live.movable and SCALE_DOWN_DISABLED in node.annotations)
                    if at_minimum:
                        unremovable[node.name] = _AT_MINIMUM
                    elif live.fullness > gpu or is_too_busy(live, pool.pool, autoscaler):
                        unremovable[node.name] = _TOO_BUSY
                    elif live.blocked(context):
                        unremovable[node.name] = BLOCKED
        self.review = Review(thresholds.keys(), unremovable, context)
        keep |= planner.review_drains(
            reserved.plan or steering.plan,
            dict(sorted(thresholds.items())),
            ranks,
            unremovable,
            reserved.replaced | reserved.closed,
            reserved.spare,
        )
        # The order of trying follows the marks, so two nodes can take each other's turn in every pass. One
        # that has lost its turn therefore sits out until the autoscaler could have removed the others.
        recheck_at = now + 2 * (autoscaler.unneeded_seconds or STOCK_UNNEEDED_SECONDS)
        self._recheck_at |= {name: recheck_at for name in self._free if keep.get(name) in LOST_TURN}
        self._free = [name for name in thresholds if name not in keep and planner.node(name).movable]
        return keep


def _first_set(*thresholds: float | None) -> float:
    return next(each for each in (*thresholds, STOCK_GPU_THRESHOLD) if each is not None)


def is_too_busy(node: LiveNode, pool: Pool, autoscaler: ScalingOptions) -> bool:
    """Returns whether the autoscaler finds the node too busy: by its GPUs, else by cpu and memory."""
    allocatable = node.info.node.allocatable
    gpu = _first_set(pool.options.gpu_utilization_threshold, autoscaler.gpu_utilization_threshold)
    other = _first_set(pool.options.utilization_threshold, autoscaler.utilization_threshold)
    if is_served_by_dra(node.info.node):
        # To it, a device with any share is wholly in use.
        in_use = [
            min(card.used_slots if card.cores else card.used_slots / card.slots, 1)
            for card in node.info.cards
        ]
        return other < 1 and sum(in_use) > other * len(in_use)
    names, limit = ((GPU,), gpu) if allocatable.get(GPU) else (("cpu", "memory"), other)
    shares = (node.requested.get(name, 0) / (allocatable.get(name) or math.inf) for name in names)
    return limit < 1 and max(shares) > limit


def _kept_outright(
    planner: Planner, seen: NodeStates, pool: PoolNodes, awaited: bool
) -> Iterator[tuple[str, str]]:
    for phase, nodes in pool.nodes.items():
        for node in nodes:
            if node.annotations.get(KEEP_ANNOTATION) == "true":
                yield node.name, _KEPT_BY_USER
            elif phase is Phase.BOOTING and awaited:
                yield node.name, _AWAITED
            elif phase is Phase.USABLE and pool.pool.gpus:
                # The autoscaler knows this value only from 1.36, and would otherwise evict the pod.
                if any(map(awaits_completion, planner.node(node.name).movable)):
                    yield node.name, _ON_COMPLETION
            elif phase is Phase.UNUSABLE and node.ready:
                # With no cards showing, the autoscaler reads the node as idle.
                hosted = seen.cluster.pods_by_node.get(node.name, ())
                if any(planner.wants_gpu(pod) and not pod.tied_to_node for pod in hosted):
                    yield node.name, _CARDS_UNKNOWN


def idle_nodes(
    planner: Planner, seen: NodeStates, steering: Steering, waiting: Sequence[Pod], keep: dict[str, str]
) -> frozenset[str]:
    """Returns the empty nodes that the autoscaler keeps for a pod that fits their totals but no card."""
    hopeless = {pod.spec for pod in steering.pods if pod.key in steering.plan.unplaceable}
    if not hopeless:
        return frozenset()
    requests = [spec.requests() for spec in hopeless]
    kinds = {(pod.spec, pod.labels, pod.annotations): pod for pod in waiting}.values()
    idle = set()
    for pool_id, intent in steering.intents.items():
        pool = seen.pools[pool_id]
        # In an open pool the autoscaler would buy the pod another node.
        if intent.open or pool.state.target <= pool.state.min_size:
            continue
        for node in pool.nodes[Phase.USABLE]:
            if (
                node.name not in keep
                and not has_foreign_mark(node)
                and all(pod.tied_to_node for pod in seen.cluster.pods_by_node.get(node.name, ()))
                and any(_fits_totals(each, node) for each in requests)
                and not any(planner.fits(pod, node.name) for pod in kinds)
            ):
                idle.add(node.name)
    return frozenset(idle)


def _fits_totals(requests: dict[str, int], node: Node) -> bool:
    """Returns whether the requests fit the node's totals. The autoscaler ignores the vGPU names it lacks."""
    return all(amount <= node.allocatable.get(name, amount) for name, amount in requests.items())
