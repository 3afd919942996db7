"""Which nodes must stay, so that all the others can go, together or in any part."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice

from autoscaler_adapter.planner.equivalence import PodClass
from autoscaler_adapter.planner.node_info import NodeInfo, score
from autoscaler_adapter.planner.prefilter import NodeIndex, PreFilter
from autoscaler_adapter.planner.queue import size_of
from autoscaler_adapter.planner.selectors import is_starting
from autoscaler_adapter.sharing.base import Misfit, Request, Sharing

NO_ROOM = "its pods have no room, card by card, on the nodes that stay"
FOR_DRAIN = "the drain of another node counts on it"
FOR_DELETED = "the pods of a node that is being deleted count on it"
NOT_ITS_TURN = "other nodes are drained first"

MOST_DRAINS = 50
"""The autoscaler drains a few nodes at a time, so weighing more only costs time, and makes marks flip."""
_WINDOW = 6
"""Nodes are ordered once, and scores change as pods move: so this many are compared afresh for each pod."""


def review(
    room: Sequence[NodeInfo],
    candidates: Mapping[str, Sequence[PodClass]],
    evicted: Sequence[PodClass],
    systems: Sequence[Sharing],
) -> dict[str, str]:
    """The candidates that must stay, and why.

    `room` is the nodes that take pods, fullest first. `candidates` gives the pods to move off each node, in
    the order of trying. `evicted` are pods that will move whatever is decided.
    """
    shapes = list(dict.fromkeys(chain(evicted, *candidates.values())))
    if not shapes:
        return {}
    prefilter = PreFilter(sorted(shapes, key=lambda shape: size_of(shape, systems)))
    position = {shape: at for at, shape in enumerate(prefilter.shapes)}
    pods = {name: sorted(map(position.__getitem__, each)) for name, each in candidates.items()}
    board = _Cluster(prefilter, [host for host in room if not is_starting(host.node)], undecided=pods.keys())
    kept: dict[str, str] = {}
    for pod in sorted(map(position.__getitem__, evicted), reverse=True):
        kept |= dict.fromkeys(board.commit(board.move([pod]) or {}), FOR_DELETED)
    before_drains = list(board.hosts)
    drains = 0
    for name, rising in pods.items():
        if name in kept:
            continue
        kept |= _drain(board, name, rising) if drains < MOST_DRAINS else {name: NOT_ITS_TURN}
        drains += bool(rising) and name not in kept
    going = {name: rising for name, rising in pods.items() if name not in kept}
    return kept | dict.fromkeys(_stranded_together(prefilter, before_drains, going), NO_ROOM)


def _drain(board: "_Cluster", name: str, rising: list[int]) -> dict[str, str]:
    """Moves one node's pods if they fit largest first and also smallest first. Gives the nodes to keep."""
    board.withdraw(name)
    moved = board.move(rising[::-1])
    other = board.move(rising, worst_case=True) if moved else moved
    if moved is None or other is None:
        board.keep(name)
        return {name: NO_ROOM}
    return dict.fromkeys(board.commit({place: board.hosts[place] for place in other} | moved), FOR_DRAIN)


def _stranded_together(
    prefilter: PreFilter, hosts: list[NodeInfo], going: Mapping[str, list[int]]
) -> set[str]:
    """Drains overlap: tries all their pods in one queue, smallest first. Gives the nodes that fail."""
    stranded: set[str] = set()
    if sum(map(bool, going.values())) > 1:
        board = _Cluster(prefilter, [host for host in hosts if host.node.name not in going], undecided=())
        for pod, name in sorted((pod, name) for name, pods in going.items() for pod in pods):
            if name not in stranded:
                if moved := board.move([pod], worst_case=True):
                    board.commit(moved)
                else:
                    stranded.add(name)
    return stranded


class _Cluster:
    """Nodes that stay, and undecided ones, which are room only at the price of staying."""

    def __init__(self, prefilter: PreFilter, hosts: list[NodeInfo], undecided: Iterable[str]) -> None:
        self.hosts = hosts
        self._prefilter = prefilter
        self._scores = [score(host) for host in hosts]
        self._places = {host.node.name: place for place, host in enumerate(hosts)}
        self._undecided = {self._places[name] for name in undecided if name in self._places}
        self._staying, self._spare = NodeIndex(prefilter, len(hosts)), NodeIndex(prefilter, len(hosts))
        for place, host in enumerate(hosts):
            (self._spare if place in self._undecided else self._staying).put(place, host)
        self._systems = {host.sharing for host in hosts}

    def withdraw(self, name: str) -> None:
        if (place := self._places.get(name)) is not None:
            self._undecided.remove(place)
            self._spare.put(place, None)

    def keep(self, name: str) -> None:
        """Makes room again of a node that was withdrawn."""
        if (place := self._places.get(name)) is not None:
            self._staying.put(place, self.hosts[place])

    def commit(self, moved: Mapping[int, NodeInfo]) -> list[str]:
        """Gives the undecided nodes that must now stay."""
        pinned = [host.node.name for place, host in moved.items() if place in self._undecided]
        for name in pinned:
            self.withdraw(name)
        for place, host in moved.items():
            self.hosts[place], self._scores[place] = host, score(host)
            self._staying.put(place, host)
        return pinned

    def move(self, pods: Iterable[int], *, worst_case: bool = False) -> dict[int, NodeInfo] | None:
        """The nodes that would take the pods, as they would be then. It changes nothing.

        A pod whose scheduler does not choose by cards is spread if `unkind`, and packed otherwise.
        """
        moved: dict[int, NodeInfo] = {}
        scores: dict[int, float] = {}
        for pod in pods:
            shape = self._prefilter.shapes[pod]
            spreads = self._spreads(shape, worst_case)
            found = self._staying.find(pod, from_end=spreads)
            near = sorted({*islice(found, _WINDOW), *moved})
            near.sort(key=lambda at: scores.get(at) or self._scores[at], reverse=not spreads)
            for place in chain(near, found, self._spare.find(pod, from_end=False)):
                if place in moved and not self._prefilter.fitting(moved[place]) >> pod & 1:
                    continue
                after = (moved.get(place) or self.hosts[place]).try_add(shape)
                if not isinstance(after, Misfit):
                    moved[place], scores[place] = after, score(after)
                    break
                if place not in moved:
                    index = self._spare if place in self._undecided else self._staying
                    index.strike(place, self._prefilter.ruled_out(pod, after))
            else:
                return None
        return moved

    def _spreads(self, shape: PodClass, otherwise: bool) -> bool:
        requests = (shape.demand(system).request for system in self._systems)
        choices = [
            each.spreads for each in requests if isinstance(each, Request) and each.spreads is not None
        ]
        return any(choices) if choices else otherwise
