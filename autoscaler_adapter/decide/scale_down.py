"""Decides which nodes the autoscaler must not remove, and which it must stop counting on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from autoscaler_adapter.decide.node_states import NodeStates, Phase, PoolNodes
from autoscaler_adapter.decide.patches import applied_state
from autoscaler_adapter.decide.steering import Steering
from autoscaler_adapter.model.cluster import Node, Pod
from autoscaler_adapter.model.names import KEEP_ANNOTATION, SCALE_DOWN_DISABLED
from autoscaler_adapter.model.plan import Room
from autoscaler_adapter.model.pool import STOCK_GPU_THRESHOLD, ScalingOptions
from autoscaler_adapter.planner.planner import Planner
from autoscaler_adapter.planner.snapshot import LiveNode

_KEPT_BY_USER = f"it has the annotation {KEEP_ANNOTATION}"
_AWAITED = "waiting pods count on it"
_CARDS_UNKNOWN = "it has GPU pods, and its cards cannot be read"


@dataclass(frozen=True, slots=True)
class Marks:
    """The annotations, taints and cordons that a planning pass wants on nodes."""

    keep: dict[str, str] = field(default_factory=dict)
    """Node to the reason why it stays."""
    idle: frozenset[str] = frozenset()
    broken: frozenset[str] = frozenset()


def nodes_to_keep(
    planner: Planner, seen: NodeStates, steering: Steering, autoscaler: ScalingOptions
) -> dict[str, str]:
    """Returns the nodes that get the scale-down-disabled mark, each with the reason."""
    default = autoscaler.gpu_utilization_threshold
    default = STOCK_GPU_THRESHOLD if default is None else default
    awaited = {each.pool for each in steering.plan.placements.values() if each.room is Room.COMING}
    keep: dict[str, str] = {}
    thresholds: dict[str, float] = {}
    ranks: dict[str, int] = {}
    for pool_id, pool in seen.pools.items():
        keep.update(_kept_outright(planner, seen, pool, pool_id in awaited))
        own = pool.pool.options.gpu_utilization_threshold
        at_minimum = pool.state.target <= pool.state.min_size
        for node in pool.nodes[Phase.USABLE] if pool.pool.gpus else ():
            if node.name not in keep and not _has_foreign_mark(node):
                thresholds[node.name] = default if own is None else own
                ranks[node.name] = _rank(planner.node(node.name), at_minimum)
    return keep | planner.review_drains(steering.plan, dict(sorted(thresholds.items())), ranks)


def _rank(node: LiveNode, at_minimum: bool) -> int:
    """Returns the node's turn to go. Last come those that the autoscaler would not remove, to serve as room.

    Before that, a node that is free to go stays so: a choice that flips never lets a timer run out.
    """
    marked = SCALE_DOWN_DISABLED in node.info.node.annotations
    return 2 * (at_minimum or node.blocked) + bool(node.movable and marked)


def _kept_outright(
    planner: Planner, seen: NodeStates, pool: PoolNodes, awaited: bool
) -> Iterator[tuple[str, str]]:
    for phase, nodes in pool.nodes.items():
        for node in nodes:
            if node.annotations.get(KEEP_ANNOTATION) == "true":
                yield node.name, _KEPT_BY_USER
            elif phase is Phase.BOOTING and awaited:
                yield node.name, _AWAITED
            elif phase is Phase.UNUSABLE and node.ready:
                # With no cards showing, the autoscaler reads the node as idle.
                hosted = seen.cluster.pods_by_node.get(node.name, ())
                if any(planner.wants_gpu(pod) and not pod.tied_to_node for pod in hosted):
                    yield node.name, _CARDS_UNKNOWN


def _has_foreign_mark(node: Node) -> bool:
    applied = applied_state(node)
    return node.annotations.get(SCALE_DOWN_DISABLED) == "true" and not (applied and applied.keep)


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
                and not _has_foreign_mark(node)
                and all(pod.tied_to_node for pod in seen.cluster.pods_by_node.get(node.name, ()))
                and any(_fits_totals(each, node) for each in requests)
                and not any(planner.fits(pod, node.name) for pod in kinds)
            ):
                idle.add(node.name)
    return frozenset(idle)


def _fits_totals(requests: dict[str, int], node: Node) -> bool:
    """Without the mirror, the autoscaler is told to ignore the names that a node lacks."""
    return all(amount <= node.allocatable.get(name, amount) for name, amount in requests.items())
