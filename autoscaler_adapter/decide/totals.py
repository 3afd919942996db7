"""The vGPU totals that the mirror puts on a node.

The kubelet enforces a resource once a node has it, and fails pods that pass it, running ones too at its
next restart. So a total is never a remainder, never 0, and never below what the node's pods request.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from autoscaler_adapter.model.cluster import Node, Pod, PodSpec
from autoscaler_adapter.model.frozen import Amounts, FrozenMap
from autoscaler_adapter.model.sharing import SharingSettings
from autoscaler_adapter.quantity import MAX_INT64
from autoscaler_adapter.sharing.base import Sharing
from autoscaler_adapter.sharing.lost_bookings import lost_bookings
from autoscaler_adapter.sharing.modes import sharing_for

LOWER_AFTER_SECONDS = 600.0
"""How long a pod's replacement may take to come: a Job backs off for up to ten minutes."""
_NO_LIMIT = 10**9
"""A total this large, as that of HAMi's priority, is never reached, so nothing is added to it."""


def excess(sharing: Sharing, pods: Iterable[Pod]) -> Amounts:
    """Returns what the kubelet counts for these pods beyond what the scheduler is sure to book."""
    total: Counter[str] = Counter()
    for pod in pods:
        total.update(dict(_excess_of(sharing, pod)))
    return FrozenMap(total)


def largest_excess(sharing: Sharing, unbound: Iterable[Pod]) -> Amounts:
    """Returns, for each name, the largest excess that one of the pods has."""
    kinds: dict[PodSpec, Pod] = {pod.spec: pod for pod in unbound}
    return _largest(dict(_excess_of(sharing, pod)) for pod in kinds.values())


def _excess_of(sharing: Sharing, pod: Pod) -> Iterator[tuple[str, int]]:
    asked = [each for each in pod.spec.requests().items() if each[0] in sharing.resource_names]
    booked = sharing.sure_booking(pod) if asked else {}
    return ((name, over) for name, amount in asked if (over := amount - booked.get(name, 0)) > 0)


def needed_totals(settings: SharingSettings, node: Node, pods: Sequence[Pod], written: Amounts) -> Amounts:
    """Returns the totals under which the kubelet admits these pods, and any that fill the room left."""
    sharing = sharing_for(settings)
    if not sharing.registered_gpus(node):
        # The device plugin is away. What stands may stay, unless the kubelet has zeroed it.
        wanted: Amounts = {name: amount for name, amount in written.items() if node.capacity.get(name)}
    elif wanted := {name: amount for name, amount in sharing.unadvertised(node).items() if amount > 0}:
        wanted = _plus(_plus(wanted, excess(sharing, pods)), lost_bookings(settings, node, pods))
    requested: Counter[str] = Counter()
    for pod in pods:
        requested.update(pod.spec.requests())
    return FrozenMap({name: min(max(amount, requested[name]), MAX_INT64) for name, amount in wanted.items()})


class RecentTotals:
    """The totals that one node has needed lately. It shows the largest of them.

    Those from other settings, or from before a restart, do not count: they may be in other units.
    """

    def __init__(self, settings: SharingSettings) -> None:
        self.settings = settings
        self._needed: Amounts | None = None
        self._until: dict[Amounts, float] = {}

    def standing(self, now: float) -> tuple[Amounts, ...]:
        """Returns the earlier totals that still count."""
        if self._until:
            self._until = {totals: until for totals, until in self._until.items() if now < until}
        return tuple(self._until)

    def to_show(self, needed: Amounts, written: Amounts, unbound_excess: Amounts, now: float) -> Amounts:
        """Returns the totals to write. Unbound pods cause no patch, but get room in one that is due."""
        if self._needed and needed != self._needed:
            self._until[self._needed] = now + LOWER_AFTER_SECONDS
        self._needed = needed
        if unbound_excess and any(amount > written.get(name, 0) for name, amount in needed.items()):
            self._until[_plus(needed, unbound_excess)] = now + LOWER_AFTER_SECONDS
        largest = _largest([needed, *self.standing(now)])
        return FrozenMap({name: largest[name] for name in needed})


def _plus(totals: Amounts, more: Amounts) -> Amounts:
    return FrozenMap(
        {
            name: amount if amount >= _NO_LIMIT else min(amount + more.get(name, 0), MAX_INT64)
            for name, amount in totals.items()
        }
    )


def _largest(several: Iterable[Amounts]) -> Amounts:
    largest: Counter[str] = Counter()
    for amounts in several:
        largest |= Counter(amounts)
    return FrozenMap(largest)
