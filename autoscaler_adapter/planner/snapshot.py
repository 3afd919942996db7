"""The cluster's nodes as hosts, kept from one pass to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from autoscaler_adapter.model.cluster import Cluster, Node, Pod
from autoscaler_adapter.model.plan import CardUsage, Supply
from autoscaler_adapter.model.sharing import SharingMode, SharingSettings
from autoscaler_adapter.planner.equivalence import Keys, PodClass, PodClasses
from autoscaler_adapter.planner.node_info import NodeInfo, card_usage, score
from autoscaler_adapter.sharing.base import Sharing
from autoscaler_adapter.sharing.modes import sharing_for

_REGISTERS = {
    "hami.io/node-nvidia-register": SharingMode.HAMI,
    "volcano.sh/node-vgpu-register": SharingMode.VOLCANO,
}
_RESERVED_NODE = "hami.io/vgpu-node"
_SPARE_SHAPES = 10_000


@dataclass(eq=False)
class LiveNode:
    host: NodeInfo
    pool: str | None
    settings: SharingSettings
    """As given: the node's annotations may have overruled their mode."""
    closed: str | None
    """Why it is no room for any pod."""
    _movable: tuple[Keys, list[PodClass]] | None = None

    @cached_property
    def score(self) -> float:
        return score(self.host)

    @cached_property
    def usage(self) -> CardUsage | None:
        return card_usage(self.host.cards) if self.host.cards else None

    def movable(self, shapes: PodClasses, keys: Keys) -> list[PodClass]:
        """One for each pod that would need another node."""
        if self._movable is None or self._movable[0] != keys:
            pods = [pod for pod in self.host.pods if not pod.tied_to_node and not pod.deleting]
            self._movable = keys, [shapes.of(pod, keys) for pod in pods]
        return self._movable[1]


class Snapshot:
    """Skips the work for a node whose Node and tuple of pods are the same objects as in the last pass."""

    def __init__(self) -> None:
        self.shapes = PodClasses()
        self._nodes: dict[str, LiveNode] = {}

    def read(
        self, cluster: Cluster, supplies: Sequence[Supply], sharing: SharingSettings
    ) -> dict[str, LiveNode]:
        pod_count = len(cluster.unbound) + sum(map(len, cluster.pods_by_node.values()))
        if self.shapes.size > 4 * pod_count + _SPARE_SHAPES:
            # Most of it is about pods that are gone.
            self.shapes, self._nodes = PodClasses(), {}
        owners = {name: supply.pool for supply in supplies for name in supply.nodes}
        claims = claimed_nodes(cluster)
        nodes = {}
        for name, node in cluster.nodes.items():
            pods = cluster.pods_by_node.get(name, ())
            if name in claims:
                pods += tuple(claims[name])
            pool = owners.get(name)
            pool_id, settings = (pool.id, pool.sharing) if pool else (None, sharing)
            known = self._nodes.get(name)
            if not (
                known
                and known.host.node is node
                and known.host.pods is pods
                and known.pool == pool_id
                and (known.settings is settings or known.settings == settings)
            ):
                system = _system_of(node, settings, in_pool=pool is not None)
                host = NodeInfo.of(node, system, system.live_cards(node, pods), pods, self.shapes)
                known = LiveNode(host, pool_id, settings, _closed(host, bool(pool and pool.gpus)))
            nodes[name] = known
        self._nodes = nodes
        return nodes


def claimed_nodes(cluster: Cluster) -> Mapping[str, list[Pod]]:
    """Pods that are about to be bound, by node: after a preemption, or between HAMi's filter and bind."""
    claims: dict[str, list[Pod]] = {}
    for pod in cluster.unbound:
        name = pod.nominated_node or (None if pod.unschedulable else pod.annotations.get(_RESERVED_NODE))
        if name and not pod.deleting:
            claims.setdefault(name, []).append(pod)
    return claims


def shown_mode(node: Node) -> SharingMode | None:
    """The system whose device plugin has signed the node."""
    return next((mode for key, mode in _REGISTERS.items() if key in node.annotations), None)


def _system_of(node: Node, settings: SharingSettings, *, in_pool: bool) -> Sharing:
    system, shown = sharing_for(settings), shown_mode(node)
    if shown is None or shown is settings.mode:
        return system
    # Slots must never pass for whole cards. Otherwise the annotation may be left over from another system.
    if settings.mode is SharingMode.NONE or not (in_pool or system.registered_gpus(node)):
        return sharing_for(replace(settings, mode=shown))
    return system


def _closed(host: NodeInfo, expects_cards: bool) -> str | None:
    if host.node.deleting:
        return "the node is being deleted"
    if not host.node.ready:
        return "the node is not ready"
    if host.node.cordoned:
        return "the node is cordoned"
    return "the node's cards are not registered" if expects_cards and not host.cards else None
