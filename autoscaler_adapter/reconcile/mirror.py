"""The vGPU totals that a live node should show.

The kubelet enforces a resource once a node has it, and fails pods that pass it, running ones too at its
next restart. So a total is never a remainder, never 0, and never below what the node's pods request.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from autoscaler_adapter.model.cluster import Node, Pod, PodSpec
from autoscaler_adapter.model.frozen import Amounts, FrozenMap
from autoscaler_adapter.quantity import MAX_INT64
from autoscaler_adapter.reconcile.written import Written
from autoscaler_adapter.sharing.base import Sharing


def excess(sharing: Sharing, pods: Iterable[Pod]) -> Amounts:
    """What the kubelet counts for these pods beyond what the scheduler is sure to book."""
    total: Counter[str] = Counter()
    for spec, (pod, count) in _by_spec(pods).items():
        booked = sharing.sure_booking(pod)
        for name, amount in spec.requests().items():
            if name in sharing.resource_names and amount > booked.get(name, 0):
                total[name] += count * (amount - booked.get(name, 0))
    return FrozenMap(total)


def totals(
    sharing: Sharing, node: Node, pods: Sequence[Pod], unbound_excess: Amounts, written: Written
) -> Amounts:
    """`unbound_excess` is that of all unbound pods, since any of them may land here before our next patch."""
    true_totals = sharing.unadvertised(node) if sharing.registered_gpus(node) else None
    requested: Counter[str] = Counter()
    for pod in pods:
        requested.update(pod.spec.requests())
    if true_totals is None:
        # The device plugin is away. What stands may stay, unless the kubelet has zeroed it.
        wanted = {name: amount for name, amount in written.resources.items() if node.capacity.get(name)}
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
