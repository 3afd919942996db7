"""Waiting pods in the order in which they are placed, and the filling of one node from them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from autoscaler_adapter.planner.hosts import Host
from autoscaler_adapter.planner.offers import WHOLE, Offer, choices
from autoscaler_adapter.planner.shapes import Shape
from autoscaler_adapter.planner.sieve import Sieve
from autoscaler_adapter.sharing.base import Misfit, Request, Sharing

Steps = dict[tuple[Host, int], tuple[Host | None, int]]
"""Known answers of Backlog.step."""


class Load(NamedTuple):
    """Pods put on one node."""

    host: Host
    """With them on it."""
    pods: tuple[tuple[Shape, int], ...]


class Backlog:
    """Shapes are known by position, and the highest goes first."""

    def __init__(
        self, wanted: Mapping[Shape, int], offers: Sequence[Offer], systems: Sequence[Sharing]
    ) -> None:
        options = {shape: choices(shape, offers) for shape in wanted}
        values = {
            shape: min((offer.cost * max(mark.shares) for offer, mark in marks.items()), default=0) // WHOLE
            + 1
            for shape, marks in options.items()
        }

        def urgency(shape: Shape) -> tuple[object, ...]:
            size = size_of(shape, systems)
            return shape.pod.spec.priority, size[0] > 0, -len(options[shape]), values[shape], size

        # Among equals, the first of `wanted` ends up highest.
        self.shapes = sorted(wanted, key=urgency, reverse=True)[::-1]
        self.counts = {position: wanted[shape] for position, shape in enumerate(self.shapes)}
        self.options = [options[shape] for shape in self.shapes]
        self.values = [values[shape] for shape in self.shapes]
        """What a pod's part of a node costs, where that is least."""
        self.everyone = (1 << len(self.shapes)) - 1
        self.sieve = Sieve(self.shapes)

    def fill(
        self, host: Host, candidates: int, counts: Mapping[int, int], steps: Steps | None = None
    ) -> tuple[Host, dict[int, int]]:
        """Puts candidates on the host, in order, until none fits. Gives the host, and how many of each."""
        taken: dict[int, int] = {}
        while candidates:
            position = candidates.bit_length() - 1
            if steps is None:
                step = self.step(host, position)
            elif (host, position) in steps:
                step = steps[host, position]
            else:
                step = steps[host, position] = self.step(host, position)
            after, fitting = step
            if after is not None:
                host = after
                taken[position] = taken.get(position, 0) + 1
                if taken[position] == counts[position]:
                    candidates ^= 1 << position
            candidates &= fitting
        return host, taken

    def step(self, host: Host, position: int) -> tuple[Host | None, int]:
        """The host with one pod of the shape, or None if it refuses; and what may still fit there."""
        after = host.take(self.shapes[position])
        if isinstance(after, Misfit):
            return None, ~self.sieve.ruled_out(position, after)
        return after, self.sieve.fitting(after)

    def load(self, host: Host, taken: Mapping[int, int]) -> Load:
        return Load(host, tuple([(self.shapes[position], count) for position, count in taken.items()]))

    def by_shape(self, counts: Mapping[int, int]) -> dict[Shape, int]:
        return {self.shapes[position]: counts[position] for position in sorted(counts, reverse=True)}


def deduct(counts: dict[int, int], alive: int, taken: Mapping[int, int], times: int = 1) -> int:
    """Takes pods off `counts`, and gives the set of shapes that have any left."""
    for position, count in taken.items():
        counts[position] -= count * times
        if not counts[position]:
            del counts[position]
            alive ^= 1 << position
    return alive


def size_of(shape: Shape, systems: Sequence[Sharing]) -> tuple[int, ...]:
    """An order of size that needs no node to measure by. The first figure is the number of cards."""
    host = shape.requests.get("cpu", 0), shape.requests.get("memory", 0)
    for system in systems:
        if isinstance(request := shape.demand(system).request, Request):
            # A percentage is ranked as if of a 24 GB card.
            return request.cards, max(request.memory_mib, request.memory_percent * 240), request.cores, *host
    return 0, 0, 0, *host
