"""Which of a node's cards its device plugin or DRA driver calls unhealthy."""

from typing import NamedTuple

from autoscaler_adapter.model.cluster import Node
from autoscaler_adapter.model.names import HAMI_REGISTER
from autoscaler_adapter.model.sharing import Cards
from autoscaler_adapter.sharing.base import Sharing
from autoscaler_adapter.sharing.hami import Hami
from autoscaler_adapter.sharing.hami.annotations import parse_register


class CardLoss(NamedTuple):
    """What a node has lost, in cards or in the slots that stand for them."""

    lost: int
    total: int
    unit: str
    others_in_use: bool
    """Whether a pod may hold a card that still works."""

    def __str__(self) -> str:
        return f"{self.lost} of its {self.total} {self.unit} {'is' if self.lost == 1 else 'are'} unhealthy"


def card_loss(sharing: Sharing, node: Node, cards: Cards) -> CardLoss | None:
    """Returns what is called unhealthy, if anything is. `cards` are the node's, with its pods booked.

    A node whose slots have all gone is no such loss, as that is also how a restarting plugin looks.
    """
    registered = parse_register(node.annotations.get(HAMI_REGISTER, "")) if isinstance(sharing, Hami) else ()
    if dead := {card.id for card in registered if not card.usable}:
        in_use = any(card.used_slots for card in cards if card.id not in dead)
        return CardLoss(len(dead), len(registered), "cards", in_use)
    # The kubelet counts a device that its plugin calls unhealthy in the capacity alone.
    names = sharing.resource_names & node.capacity.keys() - sharing.ignored_by_autoscaler
    total, healthy = (sum(each.get(name, 0) for name in names) for each in (node.capacity, node.allocatable))
    if 0 < healthy < total:
        return CardLoss(total - healthy, total, "GPU slots", any(card.used_slots for card in cards))
    return None
