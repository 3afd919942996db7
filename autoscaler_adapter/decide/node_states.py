"""Where each pool's nodes stand: usable, on their way, broken or leaving."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from autoscaler_adapter.decide.observed_templates import ObservedTemplates
from autoscaler_adapter.decide.patches import applied_state
from autoscaler_adapter.model.cluster import Cluster, Node, Pod
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.group import Instance, InstanceState
from autoscaler_adapter.model.names import IDLE_TAINT
from autoscaler_adapter.model.plan import Supply
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.planner.membership import Membership
from autoscaler_adapter.pools.state import PoolState
from autoscaler_adapter.sharing.modes import sharing_for

SETTLING_SECONDS = 75.0
"""A new node's labels may come late, and the autoscaler takes it as a template only after a minute."""
_WATCH_BEFORE_BLAME_SECONDS = 30.0


class Phase(Enum):
    USABLE = auto()
    BOOTING = auto()
    BROKEN = auto()
    """Its time is up, and it has never worked."""
    UNUSABLE = auto()
    """Neither room nor on its way."""
    LEAVING = auto()


@dataclass(slots=True)
class PoolNodes:
    state: PoolState
    pool: Pool
    """With the figures of its live nodes."""
    nodes: dict[Phase, list[Node]] = field(default_factory=lambda: {phase: [] for phase in Phase})
    coming: int = 0

    def supply(self, paused: str | None) -> Supply:
        names = frozenset(node.name for nodes in self.nodes.values() for node in nodes)
        return Supply(self.pool, self.state.target, self.state.max_size, names, self.coming, paused)


@dataclass(frozen=True, slots=True)
class NodeStates:
    pools: Mapping[str, PoolNodes]
    cluster: Cluster
    """For the planner: a node that is on its way or leaving is no room in it."""
    settling: frozenset[str]
    """Nodes that became usable a moment ago."""
    arrived_at: Mapping[str, float]
    """When each node that we saw arrive became usable."""
    foreign_nodes: int


@dataclass(slots=True)
class _History:
    uid: str
    pool: Pool
    first_seen: float
    new: bool
    """It was not there, or not usable, when we first looked."""
    usable_since: float | None = None
    listed: bool = False
    """The back end has listed its machine."""
    node: Node | None = None
    has_cards: bool = False
    """Of `node` under `pool`: parsing its annotation is the costly part."""

    def is_settling(self, now: float) -> bool:
        return self.new and self.usable_since is not None and now - self.usable_since < SETTLING_SECONDS


class NodeStateTracker:
    def __init__(self) -> None:
        self._history: dict[str, _History] = {}
        self._templates = ObservedTemplates()
        self._first_look = True

    def take(
        self, cluster: Cluster, states: Mapping[str, PoolState], now: float, plugin_timeout: float | None
    ) -> NodeStates:
        membership = Membership(
            (s.pool for s in states.values()), {k: s.instances for k, s in states.items()}
        )
        pools = {key: PoolNodes(state, state.pool, coming=_expected(state)) for key, state in states.items()}
        for_planner, history = dict(cluster.nodes), {}
        for node in cluster.nodes.values():
            pool_id, instance = membership.of(node)
            if pool_id is None:
                continue
            node_states = pools[pool_id]
            past = history[node.name] = self._recall(node, node_states.pool, now)
            patience = plugin_timeout or node_states.state.provision_seconds
            phase = _phase(node, instance, cluster.pods_by_node.get(node.name, ()), past, now, patience)
            node_states.nodes[phase].append(node)
            node_states.coming -= _has_arrived(node, phase, instance)
            for_planner[node.name] = _for_planner(node, phase, past, now)
        for node_states in pools.values():
            node_states.coming = max(node_states.coming, 0)
            usable = node_states.nodes[Phase.USABLE]
            settled = [node for node in usable if not history[node.name].is_settling(now)]
            node_states.pool = self._templates.apply(node_states.pool, usable, settled)
        self._history, self._first_look = history, False
        arrived = {
            name: past.usable_since for name, past in history.items() if past.new and past.usable_since
        }
        return NodeStates(
            pools,
            replace(cluster, nodes=FrozenMap(for_planner)),
            frozenset(name for name, past in history.items() if past.is_settling(now)),
            arrived,
            len(cluster.nodes) - len(history),
        )

    def _recall(self, node: Node, pool: Pool, now: float) -> _History:
        past = self._history.get(node.name)
        if past is None or past.uid != node.uid:
            past = _History(
                node.uid, pool, now, new=not self._first_look or now - node.created_at < SETTLING_SECONDS
            )
        if past.node is not node or past.pool is not pool:
            past.node, past.pool = node, pool
            past.has_cards = pool.gpus is None or sharing_for(pool.sharing).registered_gpus(node) is not None
        return past


def _expected(state: PoolState) -> int:
    return state.target - state.lost - sum(instance.failure is not None for instance in state.instances)


def _has_arrived(node: Node, phase: Phase, instance: Instance | None) -> bool:
    """Whether the node accounts for a unit of the target. One that outlived its machine does not."""
    if instance is None:
        return node.ready and phase in (Phase.USABLE, Phase.BROKEN)
    return phase is not Phase.BOOTING and instance.state is not InstanceState.DELETING


def _phase(
    node: Node, instance: Instance | None, pods: Sequence[Pod], past: _History, now: float, patience: float
) -> Phase:
    past.listed |= instance is not None
    if node.deleting or (instance.state is InstanceState.DELETING if instance else past.listed):
        return Phase.LEAVING
    works = node.ready and past.has_cards
    if past.usable_since is None:
        young = now - node.created_at < patience
        if not works:
            return _not_yet_working(node, pods, past, young, now - past.first_seen, patience)
        if young and _has_startup_taint(node, past.pool) and all(pod.tied_to_node for pod in pods):
            past.new = True
            return Phase.BOOTING
        past.usable_since = now
    return Phase.USABLE if works else Phase.UNUSABLE


def _not_yet_working(
    node: Node, pods: Sequence[Pod], past: _History, young: bool, watched: float, patience: float
) -> Phase:
    """A node goes from booting straight to broken: in between, its pool would be bought from again."""
    written = applied_state(node)
    if written and written.cordon:
        return Phase.BROKEN
    if young and (past.new or not _had_cards(node, pods, past)):
        past.new = True
        return Phase.BOOTING
    if not past.pool.gpus or not (node.ready or past.new) or _had_cards(node, pods, past):
        return Phase.UNUSABLE
    return Phase.BOOTING if watched < min(patience, _WATCH_BEFORE_BLAME_SECONDS) else Phase.BROKEN


def _has_startup_taint(node: Node, pool: Pool) -> bool:
    """Whatever keeps pods off a new node, and that its template lacks, is taken to be about to go."""
    lasting = {taint.key for taint in pool.template.taints} | {
        IDLE_TAINT,
        "node.kubernetes.io/unschedulable",
    }
    return any(taint.key not in lasting and taint.effect != "PreferNoSchedule" for taint in node.taints)


def _had_cards(node: Node, pods: Sequence[Pod], past: _History) -> bool:
    """Signs that outlast a restart of the adapter."""
    names, written = sharing_for(past.pool.sharing).resource_names, applied_state(node)
    return bool(written and written.resources) or any(
        not names.isdisjoint(pod.spec.requests()) for pod in pods
    )


def _for_planner(node: Node, phase: Phase, past: _History, now: float) -> Node:
    if phase is Phase.LEAVING:
        return node if node.deleting else replace(node, deleting=True)
    if phase is Phase.BOOTING:
        return replace(node, ready=False)
    if past.is_settling(now):
        return replace(node, labels=FrozenMap({**past.pool.template.labels, **node.labels}))
    return node
