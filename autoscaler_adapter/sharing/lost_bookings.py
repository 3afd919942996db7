"""What pods hold on cards that have vanished or shrunk since they were placed."""

from collections import Counter
from collections.abc import Sequence

from autoscaler_adapter.model.cluster import Node, Pod
from autoscaler_adapter.model.sharing import SharingMode, SharingSettings
from autoscaler_adapter.sharing.hami import annotations
from autoscaler_adapter.sharing.hami.requests import Names
from autoscaler_adapter.sharing.modes import sharing_for
from autoscaler_adapter.sharing.volcano import system as volcano


def lost_bookings(settings: SharingSettings, node: Node, pods: Sequence[Pod]) -> Counter[str]:
    """Returns, by resource name, what is booked and takes none of the room that the node's cards have now."""
    sharing, is_hami = sharing_for(settings), settings.mode is SharingMode.HAMI
    key = annotations.ALLOCATED if is_hami else volcano.ALLOCATED
    registered = {card.id for card in sharing.live_cards(node, ())}
    lost: Counter[str] = Counter()
    on_cards = []
    for pod in pods:
        containers = annotations.parse_allocation(pod.annotations.get(key, "")) or ()
        if any(share.card not in registered for shares in containers for share in shares):
            lost.update(sharing.sure_booking(pod))
        elif containers:
            on_cards.append(pod)
    # Of Volcano's names only the percentage is mirrored, and a card has 100 of those at any size.
    if is_hami:
        names, factor = Names.of(settings), max(settings.memory_factor, 1)
        for card in sharing.live_cards(node, on_cards):
            lost[names.memory] += -(min(card.memory_mib - card.used_memory_mib, 0) // factor)
            lost[names.cores] += max(card.used_cores - card.cores, 0)
    return lost
