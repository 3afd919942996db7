"""Which nodes must stay, so that all the others can go, together or in any part."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice

from autoscaler_adapter.model.names import TO_BE_DELETED_TAINT
from autoscaler_adapter.model.taints import Taint
from autoscaler_adapter.planner.equivalence import PodClass
from autoscaler_adapter.planner.framework import Framework, refusal
from autoscaler_adapter.planner.node_info import NodeInfo, score
from autoscaler_adapter.planner.prefilter import NodeIndex, PreFilter
from autoscaler_adapter.planner.queue import size_of
from autoscaler_adapter.planner.selectors import is_starting
from autoscaler_adapter.planner.snapshot import LiveNode
from autoscaler_adapter.planner.state import ClusterState
from autoscaler_adapter.sharing.base import Misfit, Request

NO_ROOM = "its pods have no room, card by card, on the nodes that stay"
FOR_DRAIN = "the drain of another node counts on it"
FOR_DELETED = "the pods of a node that is being deleted count on it"
NOT_ITS_TURN = "other nodes are drained first"
LOST_TURN = (NO_ROOM, FOR_DRAIN, NOT_ITS_TURN)
"""The reasons that can depend on the order in which nodes are tried."""

MOST_DRAINS = 50
"""The autoscaler drains a few nodes at a time, so weighing more only costs time, and makes marks flip."""
_MOST_TRIES = 200
"""A refusal for pods elsewhere cannot be remembered, so trying all nodes for all pods is quadratic."""
_WINDOW = 6
"""Nodes are ordered once, and scores change as pods move: so this many are compared afresh for each pod."""


def review(
    room: Sequence[NodeInfo],
    candidates: Sequence[LiveNode],
    leaving: Sequence[LiveNode],
    framework: Framework,
    unremovable: Collection[str] = (),
) -> tuple[dict[str, str], set[str]]:
    """Returns the candidates that must stay, with the reasons, and the nodes that evicted pods go to.

    `room` is the nodes that take pods, fullest first. The `candidates` come in the order of trying. The pods
    of `leaving` nodes will move whatever is decided. The `unremovable` candidates, which the autoscaler would
    not remove anyway, are used as room before the others.
    """
    movable = {node.info.node.name: framework.movable(node) for node in candidates}
    evicted = [pod_class for node in leaving for pod_class in framework.movable(node)]
    classes = list(dict.fromkeys(chain(evicted, *movable.values())))
    if not classes:
        return {}, set()
    prefilter = PreFilter(sorted(classes, key=lambda each: size_of(each, framework.systems)), framework)
    position = {pod_class: at for at, pod_class in enumerate(prefilter.classes)}
    pods = {name: sorted(map(position.__getitem__, each)) for name, each in movable.items()}
    state, nodes = framework.state, {node.info.node.name: node.info for node in candidates}
    trial = _Trial(prefilter, [info for info in room if not is_starting(info.node)], pods, unremovable)
    kept: dict[str, str] = {}
    for node in leaving:
        state.remove_node(node.info)
    for pod in sorted(map(position.__getitem__, evicted), reverse=True):
        kept |= dict.fromkeys(trial.commit(trial.move([pod]) or {}), FOR_DELETED)
    before_drains, changes = list(trial.infos), len(state.changes)
    drains = 0
    for name, smallest_first in pods.items():
        if name in kept:
            continue
        kept |= _drain(trial, nodes[name], smallest_first) if drains < MOST_DRAINS else {name: NOT_ITS_TURN}
        drains += bool(smallest_first) and name not in kept
    state.undo(changes)
    going = {nodes[name]: each for name, each in pods.items() if name not in kept}
    return kept | dict.fromkeys(
        _stranded_together(prefilter, before_drains, going, unremovable), NO_ROOM
    ), trial.receivers


def _drain(trial: "_Trial", info: NodeInfo, smallest_first: list[int]) -> dict[str, str]:
    """Moves one node's pods if they fit largest first and smallest first. Returns the nodes to keep."""
    name, before = info.node.name, len(trial.state.changes)
    trial.withdraw(name)
    _empty(trial.state, info, drained=bool(smallest_first))
    moved = trial.move(smallest_first[::-1])
    other = trial.move(smallest_first, worst_case=True) if moved else moved
    if moved is None or other is None:
        trial.state.undo(before)
        trial.keep(name)
        return {name: NO_ROOM}
    return dict.fromkeys(trial.commit({place: trial.infos[place] for place in other} | moved), FOR_DRAIN)


def _empty(state: ClusterState, info: NodeInfo, *, drained: bool) -> None:
    """Takes the node's pods off. A drained node is still there, tainted, when they look for another."""
    state.remove_node(info)
    if drained:
        node = replace(info.node, taints=(*info.node.taints, Taint(TO_BE_DELETED_TAINT)))
        state.add_node(replace(info, node=node, pods=()))


def _stranded_together(
    prefilter: PreFilter, infos: list[NodeInfo], going: Mapping[NodeInfo, list[int]], last: Collection[str]
) -> set[str]:
    """Drains overlap: tries all their pods in one queue, smallest first. Returns the nodes that fail."""
    stranded: set[str] = set()
    if sum(map(bool, going.values())) > 1:
        names = {info.node.name: pods for info, pods in going.items()}
        trial = _Trial(prefilter, [info for info in infos if info.node.name not in names], (), ())
        for info, pods in going.items():
            _empty(trial.state, info, drained=bool(pods))
        for _, pod, name in sorted((name in last, pod, name) for name, pods in names.items() for pod in pods):
            if name not in stranded:
                if moved := trial.move([pod], worst_case=True):
                    trial.commit(moved)
                else:
                    stranded.add(name)
    return stranded


class _Trial:
    """Nodes that stay, and undecided ones, which are room only at the price of staying."""

    def __init__(
        self,
        prefilter: PreFilter,
        infos: list[NodeInfo],
        undecided: Collection[str],
        unremovable: Collection[str],
    ) -> None:
        self.infos, self.state = infos, prefilter.framework.state
        self.receivers: set[str] = set()
        self._prefilter, self._framework = prefilter, prefilter.framework
        self._scores = [score(info) for info in infos]
        self._places = {info.node.name: place for place, info in enumerate(infos)}
        self._staying, *self._spare = (NodeIndex(prefilter, len(infos)) for _ in range(3))
        self._undecided = {
            place: self._spare[name not in unremovable]
            for name, place in self._places.items()
            if name in undecided
        }
        for place, info in enumerate(infos):
            self._undecided.get(place, self._staying).put(place, info)
        self._systems = {info.sharing for info in infos}

    def withdraw(self, name: str) -> None:
        if (place := self._places.get(name)) is not None:
            self._undecided.pop(place).put(place, None)

    def keep(self, name: str) -> None:
        """Makes room again of a node that was withdrawn."""
        if (place := self._places.get(name)) is not None:
            self._staying.put(place, self.infos[place])

    def commit(self, moved: Mapping[int, NodeInfo]) -> list[str]:
        """Returns the undecided nodes that must now stay."""
        pinned = [info.node.name for place, info in moved.items() if place in self._undecided]
        for name in pinned:
            self.withdraw(name)
        for place, info in moved.items():
            for pod in info.pods[len(self.infos[place].pods) :]:
                self.state.add_pod(pod, info.node)
            self.infos[place], self._scores[place] = info, score(info)
            self._staying.put(place, info)
            self.receivers.add(info.node.name)
        return pinned

    def move(self, pods: Iterable[int], *, worst_case: bool = False) -> dict[int, NodeInfo] | None:
        """Returns the nodes that would take the pods, as they would be then. It changes nothing.

        A pod whose scheduler does not choose by cards is spread if `worst_case`, else packed.
        """
        moved: dict[int, NodeInfo] = {}
        scores: dict[int, float] = {}
        before = len(self.state.changes)
        fits = all(self._move_one(pod, moved, scores, worst_case) for pod in pods)
        self.state.undo(before)
        return moved if fits else None

    def _move_one(
        self, pod: int, moved: dict[int, NodeInfo], scores: dict[int, float], worst_case: bool
    ) -> bool:
        pod_class = self._prefilter.classes[pod]
        spreads, elsewhere = self._spreads(pod_class, worst_case), self._framework.checks(pod_class).cluster
        found = self._staying.find(pod, from_end=spreads)
        near = sorted({*islice(found, _WINDOW), *moved})
        near.sort(key=lambda at: scores.get(at) or self._scores[at], reverse=not spreads)
        for places in (chain(near, found), *(each.find(pod, from_end=False) for each in self._spare)):
            for place in islice(places, _MOST_TRIES if elsewhere else None):
                info = moved.get(place) or self.infos[place]
                if (place in moved and not self._prefilter.fitting(info) >> pod & 1) or refusal(
                    elsewhere, info
                ):
                    continue
                after = self._framework.try_add(info, pod_class)
                if not isinstance(after, Misfit):
                    moved[place], scores[place] = after, score(after)
                    self.state.add_pod(pod_class.pod, info.node)
                    return True
                if place not in moved:
                    self._undecided.get(place, self._staying).rule_out(
                        place, self._prefilter.ruled_out(pod, info)
                    )
        return False

    def _spreads(self, pod_class: PodClass, otherwise: bool) -> bool:
        requests = (pod_class.demand(system).request for system in self._systems)
        choices = {each.spreads for each in requests if isinstance(each, Request)} - {None}
        return any(choices) if choices else otherwise
