"""Pods that start together or not at all."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from autoscaler_adapter.model.cluster import Cluster, Pod
from autoscaler_adapter.model.plan import Plan
from autoscaler_adapter.sharing.base import gang_of


class Gang(NamedTuple):
    name: str
    waiting: list[Pod]
    needed: int
    """How many of those must be placed."""

    def is_short_in(self, plan: Plan) -> bool:
        """Whether the plan places some of it, but too few."""
        return 0 < sum(pod.key in plan.placements for pod in self.waiting) < self.needed

    def reason(self, plan: Plan) -> str:
        blocker = next(plan.unplaceable[pod.key] for pod in self.waiting if pod.key in plan.unplaceable)
        return f"its gang {self.name} starts whole or not at all, and one member has no node: {blocker}"


def gangs_among(waiting: Sequence[Pod], cluster: Cluster) -> list[Gang]:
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
