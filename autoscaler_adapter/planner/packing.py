"""The cheapest set of empty nodes that holds some pods, within limits.

Nodes are filled one at a time, each around the most urgent pod that is left. While many pods are left, the
node that gives most for its price is taken. For the last few, a beam search tries other pools and fills.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from autoscaler_adapter.planner.backlog import Backlog, Load, Steps, deduct
from autoscaler_adapter.planner.hosts import Host
from autoscaler_adapter.planner.offers import TIER, WHOLE, Footprint, Offer
from autoscaler_adapter.planner.shapes import Shape
from autoscaler_adapter.planner.sieve import bits

SEARCHED_PODS = 32
BEAM_WIDTH = 8
FILLS_PER_POOL = 10
_POOLS_PER_STEP = 4
_PRIORITY_LEVELS = 8


class Batch(NamedTuple):
    """Nodes that are loaded alike."""

    offer: Offer
    load: Load
    copies: int


@dataclass(frozen=True, slots=True)
class Packing:
    batches: tuple[Batch, ...]
    left: Mapping[Shape, int]

    def nodes(self) -> Counter[Offer]:
        nodes: Counter[Offer] = Counter()
        for batch in self.batches:
            nodes[batch.offer] += batch.copies
        return nodes

    def rank(self, paid_for: Counter[Offer] | None = None) -> tuple[list[tuple[int, int]], int]:
        """Lower is better: fewer pods left, the highest priority first, and then less to pay."""
        left: Counter[int] = Counter()
        for shape, count in self.left.items():
            left[shape.pod.spec.priority] += count
        to_buy = self.nodes() - (paid_for or Counter())
        return sorted(left.items(), reverse=True), sum(offer.cost * count for offer, count in to_buy.items())


def pack(wanted: Mapping[Shape, int], limits: Mapping[Offer, int], total: int) -> Packing:
    """`limits` holds for each offer, and `total` for all together."""
    limits = {offer: min(limit, total) for offer, limit in limits.items() if min(limit, total) > 0}
    if not limits or not wanted:
        return Packing((), wanted)
    mixed = _Packer(wanted, limits, total)
    best = mixed.solve()
    if len(limits) == 1:
        return best
    if best.nodes().total() == total and mixed.could_use_more(best):
        best = min(best, mixed.solve(fewest_nodes=True), key=Packing.rank)
    for offer, limit in limits.items():
        if mixed.could_use_more(best) or mixed.least_cost_alone(offer) < best.rank()[1]:
            best = min(best, _Packer(wanted, {offer: limit}, total).solve(), key=Packing.rank)
    return best


@dataclass(slots=True)
class _State:
    counts: dict[int, int]
    alive: int
    limits: dict[Offer, int]
    total: int
    batches: tuple[Batch, ...] = ()
    dropped: tuple[tuple[int, int], ...] = ()
    waste: int = 0
    """What was paid above the value of the pods placed, and the penalties for those dropped."""


class _Fill(NamedTuple):
    offer: Offer
    host: Host
    taken: dict[int, int]
    value: int


class _Packer:
    def __init__(self, wanted: Mapping[Shape, int], limits: Mapping[Offer, int], total: int) -> None:
        self._limits, self._total = limits, total
        systems = list(dict.fromkeys(offer.host.sharing for offer in limits))
        self._backlog = backlog = Backlog(wanted, list(limits), systems)
        self._holds = {
            offer: bits(at for at, options in enumerate(backlog.options) if offer in options)
            for offer in limits
        }
        self._servable = {
            shape for shape, options in zip(backlog.shapes, backlog.options, strict=True) if options
        }
        self._priorities = sorted({shape.pod.spec.priority for shape in wanted})[-_PRIORITY_LEVELS:]
        self._steps: Steps = {}

    def could_use_more(self, packing: Packing) -> bool:
        """Whether it leaves a pod for want of nodes."""
        return not self._servable.isdisjoint(packing.left)

    def least_cost_alone(self, offer: Offer) -> float:
        """A floor under the cost of serving every pod that can be served from one pool."""
        totals = [0] * 6
        for position, count in self._backlog.counts.items():
            if options := self._backlog.options[position]:
                mark: Footprint | None = options.get(offer)
                if mark is None:
                    return float("inf")
                totals = [total + count * share for total, share in zip(totals, mark.shares, strict=True)]
        return offer.cost * -(-max(totals) // WHOLE)

    def solve(self, fewest_nodes: bool = False) -> Packing:
        backlog = self._backlog
        counts = {at: count for at, count in backlog.counts.items() if backlog.options[at]}
        hopeless = {at: count for at, count in backlog.counts.items() if at not in counts}
        state = _State(counts, bits(counts), dict(self._limits), self._total)
        batches, dropped = self._take_greedily(state, 0 if fewest_nodes else SEARCHED_PODS, fewest_nodes)
        end = self._search(state)
        return Packing((*batches, *end.batches), backlog.by_shape(hopeless | dropped | dict(end.dropped)))

    def _take_greedily(
        self, state: _State, until: int, fewest_nodes: bool
    ) -> tuple[list[Batch], dict[int, int]]:
        batches, dropped = [], {}
        pods = sum(state.counts.values())
        while pods > until:
            seed = state.alive.bit_length() - 1
            fills = [self._fill(offer, state.alive, state.counts) for offer in self._offers_for(seed, state)]
            if not fills:
                dropped[seed] = state.counts.pop(seed)
                state.alive ^= 1 << seed
                pods -= dropped[seed]
                continue
            fill = max(
                fills, key=lambda each: each.value if fewest_nodes else each.value * WHOLE // each.offer.cost
            )
            size = sum(fill.taken.values())
            enough_for = min(state.counts[at] // count for at, count in fill.taken.items())
            copies = min(enough_for, state.limits[fill.offer], state.total, -(-(pods - until) // size))
            batches.append(self._buy(state, fill, copies))
            pods -= size * copies
        return batches, dropped

    def _search(self, start: _State) -> _State:
        """States compete with those that have as many pods left."""
        by_pods_left: list[dict[object, _State]] = [{} for _ in range(sum(start.counts.values()) + 1)]
        by_pods_left[-1][None] = start
        for states in reversed(by_pods_left[1:]):
            for state in sorted(states.values(), key=lambda each: each.waste)[:BEAM_WIDTH]:
                for after in self._successors(state):
                    pods = sum(after.counts.values())
                    # A limit matters only while it could still be reached.
                    limits = [min(limit, pods) for limit in (after.total, *after.limits.values())]
                    key = (*after.counts.items(), *limits)
                    rival = by_pods_left[pods].get(key)
                    if rival is None or after.waste < rival.waste:
                        by_pods_left[pods][key] = after
        return min(by_pods_left[0].values(), key=lambda each: each.waste)

    def _successors(self, state: _State) -> Iterator[_State]:
        seed = state.alive.bit_length() - 1
        offers = self._offers_for(seed, state)
        if not offers:
            counts = dict(state.counts)
            count = counts.pop(seed)
            waste = state.waste + count * self._penalty(seed)
            dropped = (*state.dropped, (seed, count))
            yield replace(state, counts=counts, alive=state.alive ^ 1 << seed, dropped=dropped, waste=waste)
        firsts = [self._fill(offer, state.alive, state.counts, self._steps) for offer in offers]
        firsts.sort(key=lambda fill: fill.offer.cost - fill.value)
        for rank, first in enumerate(firsts):
            for fill in self._variants(first, state) if rank < _POOLS_PER_STEP else [first]:
                waste = state.waste + fill.offer.cost - fill.value
                after = _State(
                    dict(state.counts), state.alive, dict(state.limits), state.total, (), state.dropped, waste
                )
                after.batches = (*state.batches, self._buy(after, fill, 1))
                yield after

    def _variants(self, first: _Fill, state: _State) -> list[_Fill]:
        """The first fill, and others that hold back one pod of it, in case what follows fits better."""
        seed = state.alive.bit_length() - 1
        fills, caps = [first], [state.counts]
        for fill, counts in zip(fills, caps, strict=True):
            for position, count in fill.taken.items():
                if len(fills) == FILLS_PER_POOL or fill.taken == state.counts:
                    return fills
                if position == seed and count == 1:
                    continue
                fewer = counts | {position: count - 1}
                other = self._fill(first.offer, bits(at for at in fewer if fewer[at]), fewer, self._steps)
                if not any(_covers(known.taken, other.taken) for known in fills):
                    fills.append(other)
                    caps.append(fewer)
        return fills

    def _offers_for(self, position: int, state: _State) -> Sequence[Offer]:
        offers = [offer for offer in self._backlog.options[position] if state.total and state.limits[offer]]
        first = max((offer.priority for offer in offers), default=0)
        return [offer for offer in offers if offer.priority == first]

    def _fill(self, offer: Offer, alive: int, counts: Mapping[int, int], steps: Steps | None = None) -> _Fill:
        host, taken = self._backlog.fill(offer.host, alive & self._holds[offer], counts, steps)
        values = self._backlog.values
        return _Fill(offer, host, taken, sum([values[at] * count for at, count in taken.items()]))

    def _buy(self, state: _State, fill: _Fill, copies: int) -> Batch:
        state.alive = deduct(state.counts, state.alive, fill.taken, copies)
        state.limits[fill.offer] -= copies
        state.total -= copies
        return Batch(fill.offer, self._backlog.load(fill.host, fill.taken), copies)

    def _penalty(self, position: int) -> int:
        """For leaving a pod out: above any cost, and above that for any pods of a lower priority."""
        priority = self._backlog.shapes[position].pod.spec.priority
        level = sum(priority >= each for each in self._priorities)
        dearest = max(offer.cost for offer in self._limits)
        return (dearest + self._backlog.values[position]) * int(TIER ** (level + 1))


def _covers(one: Mapping[int, int], other: Mapping[int, int]) -> bool:
    return all(one.get(position, 0) >= count for position, count in other.items())
