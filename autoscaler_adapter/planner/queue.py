"""Waiting pods in the order in which they are placed, and the filling of one node from them."""

import heapq
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from autoscaler_adapter.planner.equivalence import PodClass
from autoscaler_adapter.planner.node_info import NodeInfo, score
from autoscaler_adapter.planner.options import WHOLE, ExpansionOption, choices
from autoscaler_adapter.planner.prefilter import PreFilter
from autoscaler_adapter.planner.snapshot import LiveNode
from autoscaler_adapter.sharing.base import Misfit, Request, Sharing

Steps = dict[tuple[NodeInfo, int], tuple[NodeInfo | None, int]]
"""Known answers of Backlog.step."""


class Load(NamedTuple):
    """Pods put on one node."""

    host: NodeInfo
    """With them on it."""
    pods: tuple[tuple[PodClass, int], ...]


class PodQueue:
    """Shapes are known by position, and the highest goes first."""

    def __init__(
        self, wanted: Mapping[PodClass, int], offers: Sequence[ExpansionOption], systems: Sequence[Sharing]
    ) -> None:
        options = {shape: choices(shape, offers) for shape in wanted}
        values = {
            shape: min((offer.cost * max(mark.shares) for offer, mark in marks.items()), default=0) // WHOLE
            + 1
            for shape, marks in options.items()
        }

        def urgency(shape: PodClass) -> tuple[object, ...]:
            size = size_of(shape, systems)
            return shape.pod.spec.priority, size[0] > 0, -len(options[shape]), values[shape], size

        # Among equals, the first of `wanted` ends up highest.
        self.shapes = sorted(wanted, key=urgency, reverse=True)[::-1]
        self.counts = {position: wanted[shape] for position, shape in enumerate(self.shapes)}
        self.options = [options[shape] for shape in self.shapes]
        self.values = [values[shape] for shape in self.shapes]
        """What a pod's part of a node costs, where that is least."""
        self.everyone = (1 << len(self.shapes)) - 1
        self.prefilter = PreFilter(self.shapes)

    def fill(
        self, host: NodeInfo, candidates: int, counts: Mapping[int, int], steps: Steps | None = None
    ) -> tuple[NodeInfo, dict[int, int]]:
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

    def step(self, host: NodeInfo, position: int) -> tuple[NodeInfo | None, int]:
        """The host with one pod of the shape, or None if it refuses; and what may still fit there."""
        after = host.try_add_prefiltered(self.shapes[position])
        if isinstance(after, Misfit):
            return None, ~self.prefilter.ruled_out(position, after)
        return after, self.prefilter.fitting(after)

    def load(self, host: NodeInfo, taken: Mapping[int, int]) -> Load:
        return Load(host, tuple([(self.shapes[position], count) for position, count in taken.items()]))

    def by_shape(self, counts: Mapping[int, int]) -> dict[PodClass, int]:
        return {self.shapes[position]: counts[position] for position in sorted(counts, reverse=True)}


def deduct(counts: dict[int, int], alive: int, taken: Mapping[int, int], times: int = 1) -> int:
    """Takes pods off `counts`, and gives the set of shapes that have any left."""
    for position, count in taken.items():
        counts[position] -= count * times
        if not counts[position]:
            del counts[position]
            alive ^= 1 << position
    return alive


def size_of(shape: PodClass, systems: Sequence[Sharing]) -> tuple[int, ...]:
    """An order of size that needs no node to measure by. The first figure is the number of cards."""
    host = shape.requests.get("cpu", 0), shape.requests.get("memory", 0)
    for system in systems:
        if isinstance(request := shape.demand(system).request, Request):
            # A percentage is ranked as if of a 24 GB card.
            return request.cards, max(request.memory_mib, request.memory_percent * 240), request.cores, *host
    return 0, 0, 0, *host


def use_existing(queue: PodQueue, nodes: Sequence[LiveNode]) -> tuple[list[Load], dict[PodClass, int]]:
    """The loads in the order of their placing, and the pods that are left. Nodes come fullest first."""
    run = _Run(queue, [node.host for node in nodes])
    systems = {host.sharing: host for host in run.hosts}
    spreading = 0
    for host in systems.values():
        spreading |= queue.prefilter.spreading(host)
    packing = queue.everyone & ~spreading
    passes = [(packing, run.pack), (spreading, run.spread)]
    for members, place in sorted(passes, key=lambda each: each[0], reverse=True):
        place(members)
    return run.loads, queue.by_shape(run.counts)


class _Run:
    def __init__(self, queue: PodQueue, hosts: list[NodeInfo]) -> None:
        self._queue = queue
        self._alive = queue.everyone
        self.hosts = hosts
        self.counts = dict(queue.counts)
        self.loads: list[Load] = []

    def pack(self, members: int) -> None:
        for at, host in enumerate(self.hosts):
            if not members & self._alive:
                return
            if candidates := self._candidates(host, members):
                self._record(at, *self._queue.fill(host, candidates, self.counts))

    def spread(self, members: int) -> None:
        emptiest = sorted((score(host), -at) for at, host in enumerate(self.hosts if members else ()))
        while emptiest and members & self._alive:
            at = -heapq.heappop(emptiest)[1]
            candidates = self._candidates(self.hosts[at], members)
            while candidates:
                position = candidates.bit_length() - 1
                after, fitting = self._queue.step(self.hosts[at], position)
                if after is not None:
                    self._record(at, after, {position: 1})
                    heapq.heappush(emptiest, (score(after), -at))
                    break
                candidates &= fitting

    def _candidates(self, host: NodeInfo, members: int) -> int:
        prefilter = self._queue.prefilter
        candidates = members & self._alive & prefilter.fitting(host)
        return candidates and candidates & prefilter.allowed(host)

    def _record(self, at: int, host: NodeInfo, taken: dict[int, int]) -> None:
        if taken:
            self.hosts[at] = host
            self._alive = deduct(self.counts, self._alive, taken)
            self.loads.append(self._queue.load(host, taken))
