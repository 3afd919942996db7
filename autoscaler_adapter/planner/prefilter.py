"""Which of many shapes may fit a host, in a few operations on bit sets.

Bit i stands for shape i. The answer never leaves out a shape that fits, and Host.take has the last word.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from autoscaler_adapter.model.cluster import Node, PodSpec
from autoscaler_adapter.model.names import HOSTNAME_LABEL
from autoscaler_adapter.model.sharing import Card, Cards
from autoscaler_adapter.planner.equivalence import PodClass
from autoscaler_adapter.planner.node_info import CONFLICTS, NodeInfo
from autoscaler_adapter.planner.selectors import (
    NAME_FIELD,
    lasting_taints,
    named_nodes,
    node_refusal,
    selected_keys,
)
from autoscaler_adapter.sharing.base import Misfit, Request, Sharing

_MAX_STEPS = 1024
"""Beyond this many distinct needs, neighbours share a step, so that memory stays linear."""


def bits(positions: Iterable[int]) -> int:
    mask = 0
    for position in positions:
        mask |= 1 << position
    return mask


class _Ladder:
    """For one dimension, the shapes that need no more than a given amount."""

    __slots__ = ("masks", "steps")

    def __init__(self, needs: Sequence[tuple[int, int]], everyone: int) -> None:
        """Takes (need, position) pairs. A shape that has none needs nothing."""
        needs = sorted(each for each in needs if each[0] > 0)
        distinct = sorted({need for need, _ in needs})
        self.steps = distinct[:: len(distinct) // _MAX_STEPS + 1]
        self.masks = [everyone & ~bits(position for _, position in needs)]
        for need, position in needs:
            if bisect_right(self.steps, need) == len(self.masks):
                self.masks.append(self.masks[-1])
            self.masks[-1] |= 1 << position


class _ResourceIndex:
    """Amounts and cards, under one sharing system."""

    def __init__(self, shapes: Sequence[PodClass], sharing: Sharing) -> None:
        self._everyone = everyone = (1 << len(shapes)) - 1
        amounts: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._requests: dict[int, Request] = {}
        self._cardless = 0
        for position, shape in enumerate(shapes):
            demand = shape.demand(sharing)
            for name, amount in demand.amounts:
                amounts[name].append((amount, position))
            if demand.request is None:
                self._cardless |= 1 << position
            elif not isinstance(demand.request, Misfit):
                self._requests[position] = demand.request
        self._amounts = [(name, _Ladder(needs, everyone)) for name, needs in amounts.items()]
        self._cores = _Ladder([(each.cores, at) for at, each in self._requests.items()], everyone)
        self._memory: dict[int, _Ladder] = {}
        self._by_count: dict[int, int] = defaultdict(int)
        self._by_selector: dict[Callable[[Card], bool], int] = defaultdict(int)
        self.spreading = bits(at for at, each in self._requests.items() if each.spreads)
        for position, request in self._requests.items():
            self._by_count[request.cards] |= 1 << position
            if request.selector:
                self._by_selector[request.selector] |= 1 << position
        self._most_cards = max(self._by_count, default=0)

    def unselected(self, cards: Cards) -> int:
        return sum(mask for selector, mask in self._by_selector.items() if not any(map(selector, cards)))

    def fitting(self, host: NodeInfo) -> int:
        mask = self._cardless | self._fitting_cards(host.cards) if self._requests else self._cardless
        free = host.free
        for name, ladder in self._amounts if mask else ():
            mask &= ladder.masks[bisect_right(ladder.steps, free.get(name, 0))]
        return mask

    def _fitting_cards(self, cards: Cards) -> int:
        # on_more_than[n] is the shapes that fit on more than n of the cards so far.
        on_more_than = [0] * min(self._most_cards, len(cards))
        downwards = range(len(on_more_than) - 1, 0, -1)
        core_steps, core_masks = self._cores.steps, self._cores.masks
        for card in cards:
            used_slots, used_memory, used_cores, slots, memory, cores = card[:6]
            if used_slots >= slots or used_cores == cores != 0 or not card.usable:
                continue
            ladder = self._memory.get(memory) or self._memory_ladder(memory)
            spare_cores = 99 if used_slots and not used_cores and cores == 100 else cores - used_cores
            mask = ladder.masks[bisect_right(ladder.steps, memory - used_memory)]
            if mask := mask & core_masks[bisect_right(core_steps, spare_cores)]:
                for count in downwards:
                    on_more_than[count] |= on_more_than[count - 1] & mask
                on_more_than[0] |= mask
        fitting = 0
        for count, mask in self._by_count.items():
            if count <= len(on_more_than):
                fitting |= mask & on_more_than[count - 1]
        return fitting

    def _memory_ladder(self, card_mib: int) -> _Ladder:
        needs = [
            (max(request.memory_mib, card_mib * request.memory_percent // 100), position)
            for position, request in self._requests.items()
        ]
        ladder = self._memory[card_mib] = _Ladder(needs, self._everyone)
        return ladder


class _LabelIndex:
    """Labels and taints."""

    def __init__(self, shapes: Sequence[PodClass]) -> None:
        classes: dict[Hashable, tuple[PodSpec, list[int]]] = {}
        for position, shape in enumerate(shapes):
            spec = shape.pod.spec
            key = tuple(spec.node_selector.items()), spec.node_affinity, spec.tolerations
            classes.setdefault(key, (spec, []))[1].append(position)
        self._roaming: list[tuple[PodSpec, int]] = []
        # There may be a pod tied to each node, and trying them all on every node would be quadratic.
        self._by_name: dict[str, list[tuple[PodSpec, list[int]]]] = defaultdict(list)
        for spec, positions in classes.values():
            if (names := named_nodes(spec)) is None:
                self._roaming.append((spec, bits(positions)))
            for name in names or ():
                self._by_name[name].append((spec, positions))
        self._keys = sorted(set().union(*(selected_keys(spec) for spec, _ in self._roaming)))
        self._by_kind: dict[Hashable, int] = {}

    def allowed(self, node: Node) -> int:
        values = [node.name if key == NAME_FIELD else node.labels.get(key) for key in self._keys]
        kind = (node.taints and lasting_taints(node), *values)
        if (mask := self._by_kind.get(kind)) is None:
            mask = sum(members for spec, members in self._roaming if not node_refusal(spec, node))
            self._by_kind[kind] = mask
        for name in {node.name, node.labels.get(HOSTNAME_LABEL, "")} if self._by_name else ():
            for spec, positions in self._by_name.get(name, ()):
                mask |= 0 if node_refusal(spec, node) else bits(positions)
        return mask


class PreFilter:
    def __init__(self, shapes: Sequence[PodClass]) -> None:
        self.shapes = shapes
        self._systems: dict[Sharing, _ResourceIndex] = {}
        self._nodes = _LabelIndex(shapes)

    def allowed(self, host: NodeInfo) -> int:
        """By what no pod changes: exactly by labels and taints, and roughly by the kind of card."""
        return self._nodes.allowed(host.node) & ~self._system(host.sharing).unselected(host.cards)

    def fitting(self, host: NodeInfo) -> int:
        """By what is free."""
        return self._system(host.sharing).fitting(host)

    def spreading(self, host: NodeInfo) -> int:
        """Those whose scheduler prefers the emptiest node."""
        return self._system(host.sharing).spreading

    def ruled_out(self, position: int, misfit: Misfit) -> int:
        """The shapes that a host has refused by refusing this one."""
        if misfit.resource not in CONFLICTS:
            return 1 << position
        return self._peers[_peer_key(self.shapes[position])]

    @cached_property
    def _peers(self) -> dict[Hashable, int]:
        peers: dict[Hashable, int] = defaultdict(int)
        for position, shape in enumerate(self.shapes):
            peers[_peer_key(shape)] |= 1 << position
        return peers

    def _system(self, sharing: Sharing) -> _ResourceIndex:
        if (system := self._systems.get(sharing)) is None:
            system = self._systems[sharing] = _ResourceIndex(self.shapes, sharing)
        return system


def _peer_key(shape: PodClass) -> Hashable:
    pod = shape.pod
    return pod.namespace, pod.labels, pod.spec.anti_affinity, pod.spec.host_ports


class NodeIndex:
    """A binary tree over places in a fixed order. Each branch holds the shapes that may fit below it."""

    def __init__(self, prefilter: PreFilter, places: int) -> None:
        self._prefilter = prefilter
        self._first_leaf = 1 << max(places - 1, 0).bit_length()
        self._masks = [0] * (2 * self._first_leaf)

    def put(self, place: int, host: NodeInfo | None) -> None:
        self._set(place, self._prefilter.fitting(host) & self._prefilter.allowed(host) if host else 0)

    def strike(self, place: int, shapes: int) -> None:
        """Notes shapes that turned out not to fit. It is safe during a `find`."""
        self._set(place, self._masks[self._first_leaf + place] & ~shapes)

    def _set(self, place: int, mask: int) -> None:
        masks, at = self._masks, self._first_leaf + place
        while at and masks[at] != mask:
            masks[at] = mask
            mask |= masks[at ^ 1]
            at >>= 1

    def find(self, position: int, *, from_end: bool) -> Iterator[int]:
        masks, bit, pending = self._masks, 1 << position, [1]
        while pending:
            at = pending.pop()
            while masks[at] & bit:
                if at >= self._first_leaf:
                    yield at - self._first_leaf
                    break
                at = 2 * at + from_end
                pending.append(at ^ 1)
