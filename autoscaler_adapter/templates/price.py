"""A pool's hourly price, which only has to rank it among the others."""

from autoscaler_adapter.model.frozen import Amounts
from autoscaler_adapter.model.machine import SPOT_SHARE, Gpus
from autoscaler_adapter.quantity import GIB
from autoscaler_adapter.templates.draft import CONFIG, Draft

# Round US dollars an hour, near the large clouds' on-demand rates. See docs/templates.md.
_PER_VCPU = 0.033
_PER_GIB = 0.0045
_PER_CARD_GIB = 0.03
_PER_UNKNOWN_CARD = 1.0


def price_per_hour(draft: Draft, capacity: Amounts, gpus: Gpus | None) -> float:
    """Returns a node's price: from Config, else the catalogue, else estimated from its size."""
    listed = draft.listed
    price = draft.first(
        "price",
        (draft.config.price_per_hour, CONFIG),
        (listed.price_per_hour, listed.price_origin or listed.origin) if listed else (None, ""),
        (_estimate(capacity, gpus, spot=draft.spec.spot), "estimate from the node's size"),
    )
    return price or 0.0


def _estimate(capacity: Amounts, gpus: Gpus | None, *, spot: bool) -> float:
    price = capacity["cpu"] / 1000 * _PER_VCPU + capacity["memory"] / GIB * _PER_GIB
    if gpus:
        card_mib = gpus.model.memory_mib
        price += gpus.count * (card_mib / 1024 * _PER_CARD_GIB if card_mib else _PER_UNKNOWN_CARD)
    return round(price * (SPOT_SHARE if spot else 1), 4)
