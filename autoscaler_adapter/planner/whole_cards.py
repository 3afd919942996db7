"""Pools and pods as they would be with one pod to a card: the baseline that sharing is measured against."""

from collections.abc import Iterable
from dataclasses import replace

from autoscaler_adapter.model.frozen import Amounts, FrozenMap
from autoscaler_adapter.model.names import GPU
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.model.sharing import BOOKING_MODES, SharingSettings
from autoscaler_adapter.sharing.modes import sharing_for


def unshared(settings: SharingSettings) -> SharingSettings:
    """Returns settings with one slot to a card. HAMi and Volcano stay, so a pod's memory must still fit."""
    return replace(settings, device_split_count=1) if settings.mode in BOOKING_MODES else SharingSettings()


def on_whole_cards(pool: Pool) -> Pool:
    """Returns the pool with each card advertised once."""
    settings, template = unshared(pool.sharing), pool.template
    if pool.gpus is None:
        return replace(pool, sharing=settings)
    shared, whole = sharing_for(pool.sharing).resource_names, sharing_for(settings).capacity(pool.gpus)

    def advertised(amounts: Amounts) -> Amounts:
        return FrozenMap({**{name: n for name, n in amounts.items() if name not in shared}, **whole})

    template = replace(
        template, capacity=advertised(template.capacity), allocatable=advertised(template.allocatable)
    )
    return replace(pool, sharing=settings, template=template)


def whole_card_requests(requests: Amounts, settings: Iterable[SharingSettings]) -> Amounts:
    """Returns the requests with a card for each replica or MIG instance."""
    systems = [sharing_for(each) for each in settings if each.mode not in BOOKING_MODES]
    slots = {name for name in requests if any(name in system.resource_names for system in systems)}
    if not slots:
        return requests
    others = {name: amount for name, amount in requests.items() if name not in slots}
    return FrozenMap({**others, GPU: sum(requests[name] for name in slots)})
