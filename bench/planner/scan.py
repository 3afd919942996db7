"""The yardstick for speed: each pod, largest first, tries every node in turn, on bare lists of integers."""

from collections.abc import Sequence

from bench.planner.world import SLOTS, Machine, Wish

Free = tuple[list[int], list[list[int]]]
"""A node's free millicores and GiB, and each card's free slots, MiB and cores."""


def empty_node(machine: Machine) -> Free:
    return [machine.millicores, machine.memory_gib], [
        [SLOTS, machine.card_mib, 100] for _ in range(machine.cards)
    ]


def first_fit(nodes: list[Free], wishes: Sequence[Wish], machine: Machine) -> None:
    """Books the pods on the nodes, and appends the nodes that it must add."""
    for wish in sorted(wishes, key=lambda wish: (wish.cards, wish.mib_on(machine.card_mib)), reverse=True):
        if book_first(nodes, wish, machine) is None:
            nodes.append(empty_node(machine))
            book_first(nodes[-1:], wish, machine)


def book_first(nodes: list[Free], wish: Wish, machine: Machine) -> list[list[int]] | None:
    """Gives the cards that it booked."""
    count, _, _, cores, millicores, gib = wish
    mib, least_cores = wish.mib_on(machine.card_mib), max(cores, 1)
    for host, cards in nodes:
        if host[0] < millicores or host[1] < gib:
            continue
        chosen = []
        for card in cards:
            if card[1] >= mib and card[2] >= least_cores and card[0]:
                chosen.append(card)
                if len(chosen) == count:
                    host[:] = host[0] - millicores, host[1] - gib
                    for each in chosen:
                        each[:] = each[0] - 1, each[1] - mib, each[2] - cores
                    return chosen
    return None
