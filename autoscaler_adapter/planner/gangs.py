"""Pods that start together or not at all."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import NamedTuple

from autoscaler_adapter.model.cluster import Cluster, Pod
from autoscaler_adapter.model.plan import Plan
from autoscaler_adapter.sharing.base import gang_of

_TRIES = 12
"""Dropping one gang may make room for the next, but each try is a whole plan."""


class Gang(NamedTuple):
    """The waiting members of one PodGroup."""

    name: str
    waiting: list[Pod]
    needed: int
    """How many of those must be placed."""

    def placed_in(self, plan: Plan) -> int:
        return sum(pod.key in plan.placements for pod in self.waiting)

    def is_like(self, other: "Gang") -> bool:
        return self.needed == other.needed and all(
            mine and theirs and mine.spec == theirs.spec
            for mine, theirs in zip_longest(self.waiting, other.waiting)
        )

    def reason(self, plan: Plan) -> str:
        blocker = next(plan.unplaceable[pod.key] for pod in self.waiting if pod.key in plan.unplaceable)
        return f"its gang {self.name} starts whole or not at all, and one member has no node: {blocker}"


def plan_whole_gangs(
    waiting: Sequence[Pod], cluster: Cluster, plan_pods: Callable[[Sequence[Pod]], Plan]
) -> Plan:
    """Returns a plan that leaves out each gang of which too few pods can be placed."""
    pods = _in_turn(waiting)
    gangs = _gangs_among(pods, cluster)
    refused = {
        pod.key: f"its gang {gang.name} has fewer pods than its minMember"
        for gang in gangs
        if gang.needed > len(gang.waiting)
        for pod in gang.waiting
    }
    tries = 0
    while True:
        plan = plan_pods([pod for pod in pods if pod.key not in refused] if refused else pods)
        unmet = [
            gang
            for gang in gangs
            if gang.waiting[0].key not in refused and gang.placed_in(plan) < gang.needed
        ]
        if not (partial := [gang for gang in unmet if gang.placed_in(plan)]):
            return replace(plan, unplaceable={**plan.unplaceable, **refused})
        tries += 1
        last = partial[-1]
        for gang in unmet:
            # A gang that is like the last, and got nothing, would only take its place.
            if tries >= _TRIES or gang is last or (not gang.placed_in(plan) and gang.is_like(last)):
                refused |= dict.fromkeys((pod.key for pod in gang.waiting), gang.reason(plan))


def _in_turn(pods: Iterable[Pod]) -> list[Pod]:
    """Oldest first, each gang's members together, and `web-2` before `web-10`."""
    ordered = sorted(pods, key=lambda pod: (pod.created_at, pod.namespace, len(pod.name), pod.name))
    turns: dict[object, list[Pod]] = defaultdict(list)
    for at, pod in enumerate(ordered):
        turns[(pod.annotations and gang_of(pod)) or at].append(pod)
    return list(chain.from_iterable(turns.values()))


def _gangs_among(waiting: Sequence[Pod], cluster: Cluster) -> list[Gang]:
    """In the order of their first members. A gang with no PodGroup needs all of its pods."""
    members: dict[str, list[Pod]] = defaultdict(list)
    for pod in waiting:
        if pod.annotations and (name := gang_of(pod)):
            members[name].append(pod)
    if not members:
        return []
    keys = {pod.key for pods in members.values() for pod in pods}
    # A member that is not ours to plan, such as a launcher with no GPU, is taken to find its own node.
    others = Counter(
        name
        for pod in cluster.pods()
        if (name := gang_of(pod)) and not pod.deleting and not pod.gated and pod.key not in keys
    )
    sizes = {f"{group.namespace}/{group.name}": group.min_member for group in cluster.pod_groups}
    return [
        Gang(name, pods, sizes[name] - others[name] if name in sizes else len(pods))
        for name, pods in members.items()
    ]
