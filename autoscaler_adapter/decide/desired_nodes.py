"""What each node should show: the mirror's vGPU totals and label, and the last decision's marks.

The kubelet enforces a resource once a node has it, and fails pods that pass it, running ones too at its
next restart. So a total is never a remainder, never 0, and never below what the node's pods request.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from autoscaler_adapter.decide.node_states import Membership
from autoscaler_adapter.decide.patches import AppliedState, Patch, applied_state, next_patch
from autoscaler_adapter.decide.scale_down import Marks
from autoscaler_adapter.model.cluster import Cluster, Node, Pod, PodSpec
from autoscaler_adapter.model.config import Config
from autoscaler_adapter.model.frozen import EMPTY, Amounts, FrozenMap
from autoscaler_adapter.model.names import GPU, GPU_LABEL
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.model.sharing import SharingSettings
from autoscaler_adapter.pools.state import States
from autoscaler_adapter.quantity import MAX_INT64
from autoscaler_adapter.sharing.base import Sharing
from autoscaler_adapter.sharing.modes import sharing_for


def excess(sharing: Sharing, pods: Iterable[Pod]) -> Amounts:
    """Returns what the kubelet counts for these pods beyond what the scheduler is sure to book."""
    total: Counter[str] = Counter()
    for spec, (pod, count) in _by_spec(pods).items():
        booked = sharing.sure_booking(pod)
        for name, amount in spec.requests().items():
            if name in sharing.resource_names and amount > booked.get(name, 0):
                total[name] += count * (amount - booked.get(name, 0))
    return FrozenMap(total)


def totals(
    sharing: Sharing, node: Node, pods: Sequence[Pod], unbound_excess: Amounts, applied: AppliedState
) -> Amounts:
    """Returns the node's vGPU totals. Unbound pods' excess counts, as any may land before our next patch."""
    true_totals = sharing.unadvertised(node) if sharing.registered_gpus(node) else None
    requested: Counter[str] = Counter()
    for pod in pods:
        requested.update(pod.spec.requests())
    if true_totals is None:
        # The device plugin is away. What stands may stay, unless the kubelet has zeroed it.
        wanted = {name: amount for name, amount in applied.resources.items() if node.capacity.get(name)}
    else:
        own_excess = excess(sharing, pods)
        wanted = {
            name: amount + own_excess.get(name, 0) + unbound_excess.get(name, 0)
            for name, amount in true_totals.items()
            if amount > 0
        }
    return FrozenMap({name: min(max(amount, requested[name]), MAX_INT64) for name, amount in wanted.items()})


def _by_spec(pods: Iterable[Pod]) -> dict[PodSpec, tuple[Pod, int]]:
    groups: dict[PodSpec, tuple[Pod, int]] = {}
    for pod in pods:
        first, count = groups.get(pod.spec, (pod, 0))
        groups[pod.spec] = first, count + 1
    return groups


class DesiredNodes:
    """Compares nodes with what they should show, and skips those for which nothing has changed."""

    def __init__(self) -> None:
        self.unreadable: list[str] = []
        """Our nodes whose record cannot be read."""
        self._settled: dict[str, tuple[object, ...]] = {}

    def patches(
        self, cluster: Cluster, states: States, marks: Marks | None, config: Config
    ) -> Iterator[tuple[Node, Patch]]:
        """Yields each node's next patch. With no `marks`, those on nodes are left as they are."""
        membership = Membership(states)
        unbound_excess: dict[SharingSettings, Amounts] = {}
        before, self._settled, self.unreadable = self._settled, {}, []
        for name, node in cluster.nodes.items():
            pool_id, _ = membership.of(node)
            if pool_id is None:
                continue
            if (applied := applied_state(node)) is None:
                self.unreadable.append(name)
                continue
            pool, pods = states[pool_id].pool, cluster.pods_by_node.get(name, ())
            if (spare := unbound_excess.get(pool.sharing)) is None:
                spare = unbound_excess[pool.sharing] = excess(sharing_for(pool.sharing), cluster.unbound)
            wanted = _marked(name, applied, None if node.deleting else marks)
            basis = (node, pods, pool, spare, wanted, config.mirror)
            if basis != before.get(name):
                wanted = _mirrored(node, pods, pool, spare, wanted) if config.mirror else _unmirrored(wanted)
                if patch := next_patch(node, applied, wanted):
                    yield node, patch
                    continue
            self._settled[name] = basis


def _marked(name: str, applied: AppliedState, marks: Marks | None) -> AppliedState:
    if marks is None:
        return applied
    return AppliedState(
        applied.resources, "", marks.keep.get(name, ""), name in marks.idle, name in marks.broken
    )


def _mirrored(
    node: Node, pods: tuple[Pod, ...], pool: Pool, unbound_excess: Amounts, wanted: AppliedState
) -> AppliedState:
    if not pool.gpus:
        return _unmirrored(wanted)
    # To the autoscaler, a node with the label and no nvidia.com/gpu is not ready, and never will be.
    labelled = pool.template.allocatable.get(GPU) and not wanted.cordon
    return replace(
        wanted,
        resources=totals(sharing_for(pool.sharing), node, pods, unbound_excess, wanted),
        gpu_label=pool.template.labels.get(GPU_LABEL, "") if labelled else "",
    )


def _unmirrored(wanted: AppliedState) -> AppliedState:
    return replace(wanted, resources=EMPTY, gpu_label="")
