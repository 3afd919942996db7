"""What should stand on each node: the mirror's totals and label, and the last plan's marks."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from autoscaler_adapter.model.cluster import Cluster, Node, Pod
from autoscaler_adapter.model.config import Config
from autoscaler_adapter.model.frozen import EMPTY, Amounts
from autoscaler_adapter.model.names import GPU, GPU_LABEL
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.model.sharing import SharingSettings
from autoscaler_adapter.pools.state import PoolState
from autoscaler_adapter.reconcile import mirror
from autoscaler_adapter.reconcile.guard import Marks
from autoscaler_adapter.reconcile.membership import Membership
from autoscaler_adapter.reconcile.patches import Patch, next_patch
from autoscaler_adapter.reconcile.written import Written, written_on
from autoscaler_adapter.sharing.modes import sharing_for


class Wishes:
    """Skips a node while nothing that bears on it has changed."""

    def __init__(self) -> None:
        self.unreadable: list[str] = []
        """Our nodes whose record cannot be read."""
        self._settled: dict[str, tuple[object, ...]] = {}

    def patches(
        self, cluster: Cluster, states: Mapping[str, PoolState], marks: Marks | None, config: Config
    ) -> Iterator[tuple[Node, Patch]]:
        """`marks` is None before the first plan, which leaves the marks on nodes as they are."""
        membership = Membership(states)
        unbound_excess: dict[SharingSettings, Amounts] = {}
        before, self._settled, self.unreadable = self._settled, {}, []
        for name, node in cluster.nodes.items():
            pool_id, _ = membership.of(node)
            if pool_id is None:
                continue
            if (written := written_on(node)) is None:
                self.unreadable.append(name)
                continue
            pool, pods = states[pool_id].pool, cluster.pods_by_node.get(name, ())
            if (spare := unbound_excess.get(pool.sharing)) is None:
                spare = unbound_excess[pool.sharing] = mirror.excess(
                    sharing_for(pool.sharing), cluster.unbound
                )
            wanted = _marked(name, written, None if node.deleting else marks)
            basis = (node, pods, pool, spare, wanted, config.mirror)
            if basis != before.get(name):
                wanted = _mirrored(node, pods, pool, spare, wanted) if config.mirror else _unmirrored(wanted)
                if patch := next_patch(node, written, wanted):
                    yield node, patch
                    continue
            self._settled[name] = basis


def _marked(name: str, written: Written, marks: Marks | None) -> Written:
    if marks is None:
        return written
    return Written(written.resources, "", marks.keep.get(name, ""), name in marks.idle, name in marks.broken)


def _mirrored(
    node: Node, pods: tuple[Pod, ...], pool: Pool, unbound_excess: Amounts, wanted: Written
) -> Written:
    if not pool.gpus:
        return _unmirrored(wanted)
    # To the autoscaler, a node with the label and no nvidia.com/gpu is not ready, and never will be.
    labelled = pool.template.allocatable.get(GPU) and not wanted.cordon
    return replace(
        wanted,
        resources=mirror.totals(sharing_for(pool.sharing), node, pods, unbound_excess, wanted),
        gpu_label=pool.template.labels.get(GPU_LABEL, "") if labelled else "",
    )


def _unmirrored(wanted: Written) -> Written:
    return replace(wanted, resources=EMPTY, gpu_label="")
