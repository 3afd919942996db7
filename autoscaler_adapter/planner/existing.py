"""Puts waiting pods on the nodes that are there.

HAMi picks a node for each pod. Here each node picks its pods, fullest node first under binpack and emptiest
first under spread. That is what HAMi does for one order of arrival, and it visits each node once.
"""

import heapq
from collections.abc import Sequence

from autoscaler_adapter.planner.backlog import Backlog, Load, deduct
from autoscaler_adapter.planner.hosts import Host, score
from autoscaler_adapter.planner.rooms import LiveNode
from autoscaler_adapter.planner.shapes import Shape


def use_existing(backlog: Backlog, nodes: Sequence[LiveNode]) -> tuple[list[Load], dict[Shape, int]]:
    """The loads in the order of their placing, and the pods that are left. Nodes come fullest first."""
    run = _Run(backlog, [node.host for node in nodes])
    systems = {host.sharing: host for host in run.hosts}
    spreading = 0
    for host in systems.values():
        spreading |= backlog.sieve.spreading(host)
    packing = backlog.everyone & ~spreading
    passes = [(packing, run.pack), (spreading, run.spread)]
    for members, place in sorted(passes, key=lambda each: each[0], reverse=True):
        place(members)
    return run.loads, backlog.by_shape(run.counts)


class _Run:
    def __init__(self, backlog: Backlog, hosts: list[Host]) -> None:
        self._backlog = backlog
        self._alive = backlog.everyone
        self.hosts = hosts
        self.counts = dict(backlog.counts)
        self.loads: list[Load] = []

    def pack(self, members: int) -> None:
        for at, host in enumerate(self.hosts):
            if not members & self._alive:
                return
            if candidates := self._candidates(host, members):
                self._record(at, *self._backlog.fill(host, candidates, self.counts))

    def spread(self, members: int) -> None:
        emptiest = sorted((score(host), -at) for at, host in enumerate(self.hosts if members else ()))
        while emptiest and members & self._alive:
            at = -heapq.heappop(emptiest)[1]
            candidates = self._candidates(self.hosts[at], members)
            while candidates:
                position = candidates.bit_length() - 1
                after, fitting = self._backlog.step(self.hosts[at], position)
                if after is not None:
                    self._record(at, after, {position: 1})
                    heapq.heappush(emptiest, (score(after), -at))
                    break
                candidates &= fitting

    def _candidates(self, host: Host, members: int) -> int:
        sieve = self._backlog.sieve
        candidates = members & self._alive & sieve.fitting(host)
        return candidates and candidates & sieve.allowed(host)

    def _record(self, at: int, host: Host, taken: dict[int, int]) -> None:
        if taken:
            self.hosts[at] = host
            self._alive = deduct(self.counts, self._alive, taken)
            self.loads.append(self._backlog.load(host, taken))
