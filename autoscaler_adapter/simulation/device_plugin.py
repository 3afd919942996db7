"""What a sharing system writes on nodes and pods, for the decision core to read as in a real cluster."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from autoscaler_adapter.model.cluster import Node
from autoscaler_adapter.model.devices import AllocatedDevice
from autoscaler_adapter.model.frozen import EMPTY, FrozenMap
from autoscaler_adapter.model.names import HAMI_REGISTER, VOLCANO_REGISTER
from autoscaler_adapter.model.sharing import Card, Cards, SharingMode, SharingSettings
from autoscaler_adapter.sharing.hami.annotations import ALLOCATED as HAMI_ALLOCATED
from autoscaler_adapter.sharing.kai.pods import GROUP_LABEL
from autoscaler_adapter.sharing.modes import sharing_for
from autoscaler_adapter.sharing.volcano.system import ALLOCATED as VOLCANO_ALLOCATED


def registered(template: Node, cards: Cards, settings: SharingSettings) -> Node:
    """Returns the node with its cards registered, and without the totals that only a template has."""
    devices = tuple(device for _, device in sorted(each for c in cards if c.dra for each in c.dra.devices))
    node = replace(template, annotations=registration(cards, settings), devices=devices)
    hidden = sharing_for(settings).ignored_by_autoscaler
    return replace(
        node,
        capacity=FrozenMap({name: n for name, n in node.capacity.items() if name not in hidden}),
        allocatable=FrozenMap({name: n for name, n in node.allocatable.items() if name not in hidden}),
    )


def unhealthy_amounts(
    node: Node, cards: Cards, dying: Sequence[int], settings: SharingSettings
) -> Counter[str]:
    """Returns what the kubelet takes off the node's allocatable when these of its cards die."""
    sharing, lost = sharing_for(settings), Counter[str]()
    names = (sharing.resource_names - sharing.written_on_nodes) & node.capacity.keys()
    for card in map(cards.__getitem__, dying):
        if card.mode in names:
            lost[card.mode] += card.slots
        else:
            lost.update({name: node.capacity[name] // len(cards) for name in names})
    return lost


def registration(cards: Cards, settings: SharingSettings) -> Mapping[str, str]:
    """Returns the annotations that list a node's cards, in the systems that have any."""
    annotations = {}
    if cards and settings.mode is SharingMode.HAMI:
        annotations[HAMI_REGISTER] = json.dumps(list(map(_hami_entry, cards)))
    elif cards and settings.mode is SharingMode.VOLCANO:
        unit = max(settings.gpu_memory_factor, 1)
        entries = (
            f"{c.id},{c.slots},{c.memory_mib // unit},{c.model},{str(c.usable).lower()},{c.mode}:"
            for c in cards
        )
        annotations[VOLCANO_REGISTER] = "".join(entries)
    return FrozenMap(annotations)


def allocation(shares: Sequence[Card], settings: SharingSettings) -> Mapping[str, str]:
    """Returns the annotations of a pod that was given these shares: cards with only its own use booked."""
    key = {SharingMode.HAMI: HAMI_ALLOCATED, SharingMode.VOLCANO: VOLCANO_ALLOCATED}.get(settings.mode)
    if not key or not shares:
        return EMPTY
    unit = max(settings.gpu_memory_factor, 1) if settings.mode is SharingMode.VOLCANO else 1
    text = "".join(f"{card.id},NVIDIA,{card.used_memory_mib // unit},{card.used_cores}:" for card in shares)
    return FrozenMap({key: f"{text};"})


def gpu_groups(shares: Sequence[Card]) -> Mapping[str, str]:
    """Returns the labels by which KAI tells which cards a pod with these shares is on."""
    return FrozenMap({f"{GROUP_LABEL}/{card.index}": card.id for card in shares})


def allocated_devices(before: Cards, after: Cards) -> Iterator[AllocatedDevice]:
    """Yields the results of the DRA allocation that made `after` of `before`."""
    for old, new in zip(before, after, strict=True):
        if old.dra and new.dra:
            for name, total in new.dra.consumed.items():
                if total != (earlier := old.dra.consumed.get(name)):
                    more = FrozenMap({key: n - (earlier or {}).get(key, 0) for key, n in total.items()})
                    yield AllocatedDevice("", "", name, more)


def _hami_entry(card: Card) -> dict[str, object]:
    return {
        "id": card.id,
        "index": card.index,
        "count": card.slots,
        "devmem": card.memory_mib,
        "devcore": card.cores,
        "type": card.model,
        "mode": card.mode,
        "numa": card.numa,
        "health": card.usable,
    }
