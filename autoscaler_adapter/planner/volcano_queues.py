"""Keeps a plan to the pods that Volcano's queues would admit, as its proportion and capacity plugins do."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from autoscaler_adapter.model.cluster import Cluster, Pod
from autoscaler_adapter.model.plan import Plan
from autoscaler_adapter.model.policies import Queue
from autoscaler_adapter.planner.gangs import Gang, PlanPods, in_turn, plan_whole_gangs
from autoscaler_adapter.quantity import format_amount
from autoscaler_adapter.sharing.base import gang_of

_ANNOTATIONS = ("scheduling.volcano.sh/queue-name", "volcano.sh/queue-name")
_TRIES = 3


def plan_within_queues(waiting: Sequence[Pod], cluster: Cluster, plan_pods: PlanPods) -> Plan:
    """Returns a plan for whole gangs that leaves out the pods for which their queue has no room."""
    pods, gangs = in_turn(waiting, cluster)
    queues = _Queues(cluster)
    limited = [pod for pod in pods if queues.limiting(pod)] if cluster.all(Queue) else []
    failures: Counter[str] = Counter()
    held = queues.hold(limited, gangs, failures)
    plan = plan_whole_gangs(pods, gangs, held, plan_pods)
    # A pod that gets no node takes nothing from its queue, so those behind it get their turn.
    for attempt in range(_TRIES if held else 0):
        failed = [pod.key for pod in limited if pod.key in plan.unplaceable and pod.key not in held]
        if not failed:
            break
        failures.update(failed)
        if attempt == 0:
            # This finds at once all those that would fail in their turn.
            failures.update(plan_whole_gangs(pods, gangs, {}, plan_pods).unplaceable.keys())
        before, held = held, queues.hold(limited, gangs, failures)
        if held.keys() == before.keys():
            break
        plan = plan_whole_gangs(pods, gangs, held, plan_pods)
    return plan


class _Turn(NamedTuple):
    """Pods that a queue admits together."""

    pods: Sequence[Pod]
    gang: Gang | None = None
    is_extra: bool = False
    """They are beyond their gang's minimum."""


class _Queues:
    """A cluster's queues, with what the pods on nodes hold of each."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._queues = cluster, cluster.all(Queue)
        self._requests: dict[int, Mapping[str, int]] = {}

    def limiting(self, pod: Pod) -> Sequence[str]:
        """Returns those of the pod's queue and the queues above it that have a limit or are not open."""
        name = self._of_gangs.get(gang_of(pod) or "")
        if name is None and "volcano" in pod.spec.scheduler_name:
            name = next(filter(None, map(pod.annotations.get, _ANNOTATIONS)), "default")
        return self._limiting.get(name or "", ())

    def hold(self, pods: Sequence[Pod], gangs: Sequence[Gang], failures: Counter[str]) -> dict[str, str]:
        """Returns, by key, why each of the pods is not admitted. The fewest `failures` go first."""
        held: dict[str, str] = {}
        if not pods:
            return held
        used = {name: Counter(self._allocated[name]) for name in self._queues}
        ours = {pod.key for pod in pods}
        for turn in _turns(pods, gangs, failures):
            first = turn.gang.waiting[0] if turn.gang else turn.pods[0]
            if turn.pods[0].key in held:
                continue
            names, asked = self.limiting(first), self._sum(turn.pods)
            refusal = next(filter(None, (self._refusal(name, used[name], asked) for name in names)), None)
            if refusal is None:
                for name in names:
                    used[name].update(asked)
            elif turn.gang and not turn.is_extra:
                whole = f"its gang {turn.gang.name} starts whole or not at all, and " * (len(turn.pods) > 1)
                members = (*turn.gang.waiting, *turn.gang.unplanned)
                held |= dict.fromkeys((pod.key for pod in members), whole + refusal)
            else:
                held |= dict.fromkeys((pod.key for pod in turn.pods), refusal)
        return {key: reason for key, reason in held.items() if key in ours}

    def _refusal(self, name: str, used: Counter[str], asked: Counter[str]) -> str | None:
        """The text has no figure that moves, as each new text is a new Event."""
        queue = self._queues[name]
        if queue.state != "Open":
            return f"Volcano's queue {name} is {queue.state}, not Open"
        for resource, most in queue.capability.items():
            if asked[resource] and used[resource] + asked[resource] > most:
                limit = f"{format_amount(resource, most)} of {resource}"
                return f"Volcano's queue {name} would pass its capability of {limit}"
        return None

    def _sum(self, pods: Iterable[Pod]) -> Counter[str]:
        total: Counter[str] = Counter()
        for pod in pods:
            if id(pod.spec) not in self._requests:
                self._requests[id(pod.spec)] = pod.spec.requests()
            total.update(self._requests[id(pod.spec)])
        return total

    @cached_property
    def _of_gangs(self) -> dict[str, str]:
        return {f"{group.namespace}/{group.name}": group.queue for group in self._cluster.pod_groups}

    @cached_property
    def _limiting(self) -> dict[str, list[str]]:
        found = {}
        for leaf in self._queues:
            line = [leaf]
            while (parent := self._queues[line[-1]].parent or "root") in self._queues and parent not in line:
                line.append(parent)
            found[leaf] = [n for n in line if self._queues[n].capability or self._queues[n].state != "Open"]
        return found

    @cached_property
    def _allocated(self) -> Mapping[str, Counter[str]]:
        """A pod that is being deleted has given its part back."""
        members = defaultdict(list)
        for pod in self._cluster.pods():
            if pod.node_name and not pod.deleting:
                for name in self.limiting(pod):
                    members[name].append(pod)
        return {name: self._sum(members[name]) for name in self._queues}


def _turns(pods: Sequence[Pod], gangs: Sequence[Gang], failures: Counter[str]) -> list[_Turn]:
    """Returns the turns by priority, then each gang's minimum before any extra pods, then by age."""
    by_name = {gang.name: gang for gang in gangs}
    ranked: list[tuple[tuple[int, int, bool], _Turn]] = []

    def failed(members: Iterable[Pod]) -> int:
        return max((failures[each.key] for each in members), default=0)

    for pod in pods:
        if (name := gang_of(pod)) is None:
            ranked.append(((failures[pod.key], -pod.spec.priority, False), _Turn([pod])))
        elif (gang := by_name.pop(name, None)) and (
            start := gang.start(sorted(gang.waiting, key=lambda each: failures[each.key]))
        ):
            least, priority = failed(start.least), -max(each.spec.priority for each in gang.waiting)
            if start.least:
                ranked.append(((least, priority, False), _Turn(start.least, gang)))
            for step in start.more:
                ranked.append(((max(least, failed(step)), priority, True), _Turn(step, gang, True)))
    return [turn for _, turn in sorted(ranked, key=lambda each: each[0])]
