"""The exact cheapest purchase under an ideal packing. It shares no code with the planner.

Every load that one node can take is listed, and HiGHS picks the cheapest loads that cover the pods.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import highspy

from bench.planner.world import SLOTS, Machine, Wish

_Cards = tuple[tuple[int, int, int], ...]
"""Used slots, MiB and cores of each card, sorted."""


def cheapest(machines: Sequence[Machine], pods: Mapping[Wish, int]) -> float:
    solver = highspy.Highs()
    solver.silent()
    solver.setOptionValue("mip_rel_gap", 0.0)
    loads = [
        (solver.addIntegral(lb=0, obj=machine.price), load)
        for machine in machines
        for load in _full_loads(machine, pods)
    ]
    for at, count in enumerate(pods.values()):
        solver.addConstr(solver.qsum(nodes * load[at] for nodes, load in loads if load[at]) >= count)
    solver.run()
    if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        raise RuntimeError(f"HiGHS proved no optimum: {solver.getModelStatus()}")
    return solver.getObjectiveValue()


def holds(machine: Machine, wishes: Sequence[Wish]) -> bool:
    if sum(wish.millicores for wish in wishes) > machine.millicores:
        return False
    if sum(wish.memory_gib for wish in wishes) > machine.memory_gib:
        return False
    if sum(wish.cards * wish.mib_on(machine.card_mib) for wish in wishes) > machine.cards * machine.card_mib:
        return False
    queue = sorted(wishes, key=lambda wish: wish.mib_on(machine.card_mib), reverse=True)
    tried: set[tuple[int, _Cards]] = set()

    def fits_from(at: int, cards: _Cards) -> bool:
        if at == len(queue):
            return True
        if (at, cards) in tried:
            return False
        tried.add((at, cards))
        return any(fits_from(at + 1, after) for after in _ways(queue[at], cards, machine.card_mib))

    return fits_from(0, ((0, 0, 0),) * machine.cards)


def _ways(wish: Wish, cards: _Cards, card_mib: int) -> Iterator[_Cards]:
    # A pod with all the cores also takes all the memory here, so it needs no rule of its own.
    booked = [(slots + 1, mib + wish.mib_on(card_mib), cores + wish.cores) for slots, mib, cores in cards]
    open_cards = [
        at
        for at, (slots, mib, cores) in enumerate(booked)
        if slots <= SLOTS and mib <= card_mib and cores <= 100
    ]
    for chosen in combinations(open_cards, wish.cards):
        yield tuple(sorted(booked[at] if at in chosen else card for at, card in enumerate(cards)))


def _full_loads(machine: Machine, pods: Mapping[Wish, int]) -> Iterator[tuple[int, ...]]:
    """Numbers of each kind of pod that the node holds, and to which no pod can be added."""
    wishes, counts = list(pods), list(pods.values())
    level = {(0,) * len(wishes)}
    while level:
        larger = {
            load: [_plus(load, at, 1) for at in range(len(load)) if load[at] < counts[at]] for load in level
        }
        held = {
            load
            for load in set().union(*larger.values())
            if all(_plus(load, at, -1) in level for at in range(len(load)) if load[at])
            and holds(machine, [wish for wish, count in zip(wishes, load, strict=True) for _ in range(count)])
        }
        yield from (load for load in sorted(level) if any(load) and held.isdisjoint(larger[load]))
        level = held


def _plus(load: tuple[int, ...], at: int, change: int) -> tuple[int, ...]:
    return (*load[:at], load[at] + change, *load[at + 1 :])
