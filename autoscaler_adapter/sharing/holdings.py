"""Which pod holds what on which card, as far as each sharing system records it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import singledispatch
from itertools import filterfalse
from typing import NamedTuple

from autoscaler_adapter.model.cluster import Node, Pod
from autoscaler_adapter.model.sharing import Card, Cards
from autoscaler_adapter.sharing.base import Sharing
from autoscaler_adapter.sharing.dra.system import Dra
from autoscaler_adapter.sharing.hami import annotations
from autoscaler_adapter.sharing.hami.system import Hami
from autoscaler_adapter.sharing.kai.pods import asks_for_share, groups_of
from autoscaler_adapter.sharing.kai.system import Kai
from autoscaler_adapter.sharing.volcano import system as volcano


class Holding(NamedTuple):
    """One pod's part of a card."""

    pod: str
    slots: int = 0
    memory_mib: int = 0
    cores: int = 0


@dataclass(slots=True)
class HeldCard:
    """A card with its pods, or the sum of `count` cards between which the system does not tell."""

    card: Card
    holdings: list[Holding] = field(default_factory=list)
    count: int = 1


class Holdings(NamedTuple):
    """A node's cards. They do not count the `unlocated` pods, whose card is not recorded."""

    cards: list[HeldCard]
    unlocated: Sequence[Holding] = ()
    note: str = ""
    """What the system does not record."""


def summed(cards: Cards) -> list[HeldCard]:
    """Returns one entry for the cards of each resource name."""
    by_name: dict[str, list[Card]] = {}
    for card in cards:
        by_name.setdefault(card.mode, []).append(card)
    return [HeldCard(_sum(each), count=len(each)) for each in by_name.values()]


def _sum(cards: Sequence[Card]) -> Card:
    figures = map(sum, zip(*(card[:6] for card in cards), strict=True))
    name = cards[0].id if len(cards) == 1 else cards[0].id.rpartition(" ")[0]
    return Card._make((*figures, name, *cards[0][7:]))


@singledispatch
def holdings(system: Sharing, node: Node, pods: Sequence[Pod]) -> Holdings:
    """Returns the node's cards with their pods. By default no card is recorded, as under a device plugin."""
    cards, empty = summed(system.live_cards(node, pods)), summed(system.live_cards(node, ()))
    for pod in pods:
        alone = summed(system.live_cards(node, (pod,)))
        _hold(cards, pod, tuple(each.card for each in empty), tuple(each.card for each in alone))
    is_summed = any(each.count > 1 for each in cards)
    return Holdings(cards, note="The cluster does not record which card a pod has" if is_summed else "")


@holdings.register
def _(system: Hami, node: Node, pods: Sequence[Pod]) -> Holdings:
    return _as_annotated(system, node, pods, annotations.ALLOCATED)


@holdings.register
def _(system: volcano.Volcano, node: Node, pods: Sequence[Pod]) -> Holdings:
    return _as_annotated(system, node, pods, volcano.ALLOCATED)


def _as_annotated(system: Sharing, node: Node, pods: Sequence[Pod], annotation: str) -> Holdings:
    empty = system.live_cards(node, ())
    ids = {card.id for card in empty}

    def is_located(pod: Pod) -> bool:
        containers = annotations.parse_allocation(pod.annotations.get(annotation, "")) or ()
        named = {share.card for shares in containers for share in shares}
        return len(empty) == 1 or bool(named and named <= ids)

    located, others = list(filter(is_located, pods)), list(filterfalse(is_located, pods))
    cards = list(map(HeldCard, system.live_cards(node, located)))
    for pod in located:
        _hold(cards, pod, empty, system.live_cards(node, (pod,)))
    return Holdings(cards, list(_unlocated(system, node, others)))


@holdings.register
def _(system: Dra, node: Node, pods: Sequence[Pod]) -> Holdings:
    bare = replace(node, allocations=())
    empty, cards = system.live_cards(bare, ()), list(map(HeldCard, system.live_cards(node, ())))
    counted: set[str] = set()
    others = []
    for pod in pods:
        claims = {f"{pod.namespace}/{each.claim}" for each in pod.resource_claims}
        if not (own := [each for each in node.allocations if each[0] in claims]):
            others.append(pod)
            continue
        # A claim that several pods use takes its room once.
        first = replace(node, allocations=tuple(each for each in own if each[0] not in counted))
        counted |= claims
        for held, before, after in zip(cards, empty, system.live_cards(first, ()), strict=True):
            if held.card.groups & claims:
                held.holdings.append(_difference(pod, before, after))
    return Holdings(cards, list(_unlocated(system, bare, others)))


@holdings.register
def _(system: Kai, node: Node, pods: Sequence[Pod]) -> Holdings:
    empty = system.live_cards(node, ())
    located = [pod for pod in pods if groups_of(pod) or not asks_for_share(pod)]
    others = [pod for pod in pods if asks_for_share(pod) and not groups_of(pod)]
    by_card: dict[object, list[Holding]] = {}
    for pod in located:
        taken = (each for each in system.live_cards(node, (pod,)) if each.used_slots)
        names = sorted(groups_of(pod)) if asks_for_share(pod) else ()
        for at, card in enumerate(taken):
            by_card.setdefault(names[at] if names else (pod.key, at), []).append(Holding(pod.key, *card[:3]))
    cards = list(map(HeldCard, empty))
    for held, key in zip(cards, sorted(by_card, key=str), strict=False):
        held.holdings = by_card[key]
        for each in held.holdings:
            held.card = held.card.booked(*each[1:])
    unlocated = [
        *(each for key in sorted(by_card, key=str)[len(cards) :] for each in by_card[key]),
        *_unlocated(system, node, others),
    ]
    note = "KAI records which pods share a card, but not the card's number" if len(cards) > 1 else ""
    return Holdings(cards, unlocated, note)


def _difference(pod: Pod, before: Card, after: Card) -> Holding:
    return Holding(pod.key, *(new - old for old, new in zip(before[:3], after[:3], strict=True)))


def _hold(cards: Sequence[HeldCard], pod: Pod, empty: Cards, alone: Cards) -> None:
    """Adds to each card what the pod takes of it, given the cards with no pod and with that pod alone."""
    for held, before, after in zip(cards, empty, alone, strict=True):
        if before[:3] != after[:3]:
            held.holdings.append(_difference(pod, before, after))


def _unlocated(system: Sharing, node: Node, pods: Sequence[Pod]) -> Iterator[Holding]:
    for pod in pods:
        used = [card[:3] for card in system.live_cards(node, (pod,)) if any(card[:3])]
        if used:
            yield Holding(pod.key, *map(sum, zip(*used, strict=True)))
