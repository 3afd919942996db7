"""Where each pool's nodes stand: usable, on their way, broken or leaving."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from autoscaler_adapter.model.cluster import Cluster, Node, Pod
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.group import Instance, InstanceState
from autoscaler_adapter.model.names import IDLE_TAINT
from autoscaler_adapter.model.plan import Supply
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.planner.supply import as_seen_live
from autoscaler_adapter.pools.state import PoolState
from autoscaler_adapter.reconcile.membership import Membership
from autoscaler_adapter.reconcile.written import written_on
from autoscaler_adapter.sharing.modes import sharing_for

log = logging.getLogger(__name__)

SETTLING_SECONDS = 75.0
"""A new node's labels may come late, and the autoscaler takes it as a template only after a minute."""
_WATCH_BEFORE_BLAME_SECONDS = 30.0


class Phase(Enum):
    USABLE = auto()
    BOOTING = auto()
    BROKEN = auto()
    """Ready for too long with no cards, and it never had any."""
    UNUSABLE = auto()
    """Neither room nor on its way."""
    LEAVING = auto()


@dataclass(slots=True)
class PoolCensus:
    state: PoolState
    pool: Pool
    """With the figures of its live nodes."""
    nodes: dict[Phase, list[Node]] = field(default_factory=lambda: {phase: [] for phase in Phase})
    coming: int = 0

    def supply(self, paused: str | None) -> Supply:
        names = frozenset(node.name for nodes in self.nodes.values() for node in nodes)
        return Supply(self.pool, self.state.target, self.state.max_size, names, self.coming, paused)


@dataclass(frozen=True, slots=True)
class Census:
    pools: Mapping[str, PoolCensus]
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
    node: Node | None = None
    has_cards: bool = False
    """Of `node` under `pool`: parsing its annotation is the costly part."""


class CensusTaker:
    def __init__(self) -> None:
        self._history: dict[str, _History] = {}
        self._live: dict[str, tuple[Pool, list[Node], Pool]] = {}
        self._differences: dict[str, list[str]] = {}
        self._first_look = True

    def take(
        self, cluster: Cluster, states: Mapping[str, PoolState], now: float, plugin_timeout: float | None
    ) -> Census:
        membership = Membership(states)
        pools = {key: PoolCensus(state, state.pool, coming=_expected(state)) for key, state in states.items()}
        for_planner, history = dict(cluster.nodes), {}
        for node in cluster.nodes.values():
            pool_id, instance = membership.of(node)
            if pool_id is None:
                continue
            census = pools[pool_id]
            past = history[node.name] = self._recall(node, census.pool, now)
            patience = plugin_timeout or census.state.provision_seconds
            phase = _phase(node, instance, cluster.pods_by_node.get(node.name, ()), past, now, patience)
            census.nodes[phase].append(node)
            census.coming -= _has_arrived(phase, instance)
            for_planner[node.name] = _for_planner(node, phase, past, now)
        for census in pools.values():
            census.coming = max(census.coming, len(census.nodes[Phase.BOOTING]))
            census.pool = self._as_seen_live(census.pool, census.nodes[Phase.USABLE])
        self._history, self._first_look = history, False
        arrived = {
            name: past.usable_since for name, past in history.items() if past.new and past.usable_since
        }
        return Census(
            pools,
            replace(cluster, nodes=FrozenMap(for_planner)),
            frozenset(name for name, since in arrived.items() if now - since < SETTLING_SECONDS),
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

    def _as_seen_live(self, pool: Pool, nodes: list[Node]) -> Pool:
        """The figures outlast the nodes: else a pool back at 0 would be bought again for the same misfit."""
        declared, seen_on, live = self._live.get(pool.id, (None, [], pool))
        if declared != pool:
            seen_on, live = [], pool
        if nodes and nodes != seen_on:
            live, differences = as_seen_live(pool, nodes)
            if differences != self._differences.get(pool.id, []):
                for difference in differences:
                    log.warning("pool %s: %s; planning with the live figures", pool.id, difference)
            self._differences[pool.id] = differences
        self._live[pool.id] = pool, nodes, live
        return live


def _expected(state: PoolState) -> int:
    return state.target - state.lost - sum(instance.failure is not None for instance in state.instances)


def _has_arrived(phase: Phase, instance: Instance | None) -> bool:
    """Whether the node accounts for a unit of the target. One that outlived its machine does not."""
    if instance is None:
        return phase in (Phase.USABLE, Phase.BROKEN)
    return phase is not Phase.BOOTING and instance.state is not InstanceState.DELETING


def _phase(
    node: Node, instance: Instance | None, pods: Sequence[Pod], past: _History, now: float, patience: float
) -> Phase:
    if node.deleting or (instance and instance.state is InstanceState.DELETING):
        return Phase.LEAVING
    if past.usable_since is None:
        young = now - node.created_at < patience
        in_use = any(not pod.tied_to_node for pod in pods)
        if young and not (
            node.ready and past.has_cards and (in_use or not _has_startup_taint(node, past.pool))
        ):
            past.new = True
            return Phase.BOOTING
    if node.ready and past.has_cards:
        past.usable_since = past.usable_since or now
        return Phase.USABLE
    if past.usable_since is None and node.ready and not _had_cards(node, pods, past):
        written = written_on(node)
        watched = now - past.first_seen >= min(patience, _WATCH_BEFORE_BLAME_SECONDS)
        return Phase.BROKEN if watched or (written and written.cordon) else Phase.UNUSABLE
    return Phase.UNUSABLE


def _has_startup_taint(node: Node, pool: Pool) -> bool:
    """Whatever keeps pods off a new node, and that its template lacks, is taken to be about to go."""
    lasting = {taint.key for taint in pool.template.taints} | {
        IDLE_TAINT,
        "node.kubernetes.io/unschedulable",
    }
    return any(taint.key not in lasting and taint.effect != "PreferNoSchedule" for taint in node.taints)


def _had_cards(node: Node, pods: Sequence[Pod], past: _History) -> bool:
    """Signs that outlast a restart of the adapter."""
    names, written = sharing_for(past.pool.sharing).resource_names, written_on(node)
    return bool(written and written.resources) or any(
        not names.isdisjoint(pod.spec.requests()) for pod in pods
    )


def _for_planner(node: Node, phase: Phase, past: _History, now: float) -> Node:
    if phase is Phase.LEAVING:
        return node if node.deleting else replace(node, deleting=True)
    if phase is Phase.BOOTING:
        return replace(node, ready=False)
    if past.new and past.usable_since and now - past.usable_since < SETTLING_SECONDS:
        return replace(node, labels=FrozenMap({**past.pool.template.labels, **node.labels}))
    return node
