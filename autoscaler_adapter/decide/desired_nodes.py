"""What each node should show: the mirror's vGPU totals, the GPU label, and the last decision's marks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from autoscaler_adapter.decide.decision import Settings
from autoscaler_adapter.decide.departures import Departures
from autoscaler_adapter.decide.node_states import Membership
from autoscaler_adapter.decide.patches import AppliedState, Patch, applied_state, next_patch
from autoscaler_adapter.decide.scale_down import Marks
from autoscaler_adapter.decide.totals import RecentTotals, largest_excess, needed_totals
from autoscaler_adapter.model.cluster import Cluster, Node, Pod
from autoscaler_adapter.model.config import Config
from autoscaler_adapter.model.devices import ResourceSlice
from autoscaler_adapter.model.frozen import EMPTY, Amounts
from autoscaler_adapter.model.names import GPU, GPU_LABEL, WRITTEN_ANNOTATION
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.pools.state import States
from autoscaler_adapter.sharing.modes import sharing_for

_PICKED_NODE = "hami.io/vgpu-node"
_DEFAULT_NAMESPACE = Config().state_namespace


class DesiredNodes:
    """Compares nodes with what they should show, and skips those for which nothing has changed."""

    def __init__(self) -> None:
        self.unreadable: list[str] = []
        """Our nodes whose record cannot be read."""
        self._settled: dict[str, tuple[object, ...]] = {}
        self._recent: dict[str, RecentTotals] = {}
        self._departures = Departures()

    def patches(
        self, cluster: Cluster, states: States, marks: Marks | None, settings: Settings, now: float
    ) -> Iterator[tuple[Node, Patch]]:
        """Yields each node's next patch. With no `marks`, those on nodes are left as they are."""
        config, membership = settings.config, Membership(states)
        owner = "" if config.state_namespace == _DEFAULT_NAMESPACE else config.state_namespace
        silent, arriving = settings.declared.difference(states), _about_to_bind(cluster)
        unbound_excess = cache(lambda sharing: largest_excess(sharing_for(sharing), cluster.unbound))
        before, self._settled, self.unreadable = self._settled, {}, []
        recent_before, self._recent = self._recent, {}
        sliced = {each.node_name for each in cluster.all(ResourceSlice).values()}
        self._departures.keep_only(cluster.nodes)
        for name, node in cluster.nodes.items():
            pool_id, _ = membership.of(node)
            applied = applied_state(node)
            if pool_id is None:
                ours = applied and applied.owner == owner and WRITTEN_ANNOTATION in node.annotations
                if applied and ours and self._departures.has_left(name, silent, now):
                    yield from _taken_back(node, applied)
                continue
            self._departures.is_in_a_pool(name, silent)
            if applied is None:
                self.unreadable.append(name)
                continue
            pool, pods = states[pool_id].pool, cluster.pods_by_node.get(name, ()) + arriving.get(name, ())
            if (recent := recent_before.get(name)) is None or recent.settings != pool.sharing:
                recent = RecentTotals(pool.sharing)
            self._recent[name] = recent
            wanted = _marked(name, applied, None if node.deleting else marks)
            # Whatever the pool declares, a node with slices and no such resource will never show it.
            by_dra = name in sliced and not node.allocatable.get(GPU)
            basis = (node, pods, pool, wanted, config, recent.standing(now), by_dra)
            if basis != before.get(name):
                totals: Amounts = EMPTY
                if config.mirror and pool.gpus:
                    needed = needed_totals(pool.sharing, node, pods, applied.resources)
                    totals = recent.to_show(needed, applied.resources, unbound_excess(pool.sharing), now)
                label = "" if wanted.cordon or by_dra else _gpu_label(pool, config)
                wanted = replace(wanted, resources=totals, gpu_label=label, owner=owner)
                if patch := next_patch(node, applied, wanted):
                    yield node, patch
                    continue
            self._settled[name] = basis


def _taken_back(node: Node, applied: AppliedState) -> Iterator[tuple[Node, Patch]]:
    if patch := next_patch(node, applied, AppliedState(owner=applied.owner)):
        yield node, patch


def _about_to_bind(cluster: Cluster) -> dict[str, tuple[Pod, ...]]:
    """Returns the unbound pods for which the scheduler has picked a node, by that node."""
    by_node: dict[str, tuple[Pod, ...]] = {}
    for pod in cluster.unbound:
        if name := pod.nominated_node or pod.annotations.get(_PICKED_NODE):
            by_node[name] = (*by_node.get(name, ()), pod)
    return by_node


def _marked(name: str, applied: AppliedState, marks: Marks | None) -> AppliedState:
    if marks is None:
        return applied
    return AppliedState(
        keep=marks.keep.get(name, ""),
        idle_taint=name in marks.idle,
        cordon=name in marks.broken,
        replaced_since=marks.replaced.get(name, 0),
    )


def _gpu_label(pool: Pool, config: Config) -> str:
    """Returns the label by which the autoscaler waits for a Ready node's GPUs, with or without the mirror.

    It would otherwise take the node for arrived, copy it as the pool's template, and buy another.
    """
    patches_nodes = config.mirror or config.steering or config.guard
    # To the autoscaler, a node with the label and no nvidia.com/gpu is not ready, and never will be.
    shows_gpu = pool.gpus and pool.template.allocatable.get(GPU)
    return pool.template.labels.get(GPU_LABEL, "") if patches_nodes and shows_gpu else ""
