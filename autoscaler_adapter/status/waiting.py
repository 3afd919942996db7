"""What a Decision says of each pod that has no node."""

from typing import Any, NamedTuple

from autoscaler_adapter.decide.decision import Decision
from autoscaler_adapter.model.cluster import Pod
from autoscaler_adapter.model.config import Config
from autoscaler_adapter.model.plan import Room
from autoscaler_adapter.planner.pending import why_passed_over

STATES = ("unplaceable", "open", "grows", "coming", "fits", "skipped")
"""In the order in which pods are listed."""


class PodRow(NamedTuple):
    """A waiting pod, with what is done for it."""

    key: str
    created_at: float
    state: str
    reason: str
    pool: str | None = None
    node: str | None = None

    def document(self) -> dict[str, Any]:
        return {
            "pod": self.key,
            "createdAt": self.created_at or None,
            "state": self.state,
            "pool": self.pool,
            "node": self.node,
            "reason": self.reason,
        }


def pod_rows(decision: Decision, config: Config, dry_run: bool) -> list[PodRow]:
    """Returns each pod that has no node, by state and then the oldest first."""
    rows = [
        PodRow(pod.key, pod.created_at, *_verdict(pod, decision, config, dry_run))
        for pod in decision.node_states.cluster.unbound
        if not pod.deleting
    ]
    return sorted(rows, key=lambda row: (STATES.index(row.state), row.created_at, row.key))


def _verdict(
    pod: Pod, decision: Decision, config: Config, dry_run: bool
) -> tuple[str, str, str | None, str | None]:
    steering, key = decision.steering, pod.key
    if key in steering.plan.unplaceable:
        return "unplaceable", steering.plan.unplaceable[key], None, None
    placement = steering.plan.placements.get(key)
    pool = placement.pool if placement else None
    if key in steering.reasons and key not in steering.served:
        return "open", f"left to the autoscaler: {steering.reasons[key].message}", pool, None
    if placement is None:
        otherwise = "left to the autoscaler, as it asks for no GPU"
        if not pod.unschedulable:
            otherwise = "no scheduler has called it unschedulable"
        return "skipped", why_passed_over(pod, decision.config, decision.at) or otherwise, None, None
    if placement.room is Room.EXISTING:
        return "fits", f"node {placement.node} has room for it", pool, placement.node
    if placement.room is Room.COMING:
        return "coming", f"a node of pool {pool} is on its way", pool, placement.node
    if not config.steering:
        return "open", f"left to the autoscaler: steering is off. Pool {pool} could hold it", pool, None
    growing = [name for name, intent in steering.intents.items() if intent.add]
    verb = "would grow" if dry_run else "grows"
    if not growing:
        return "grows", f"pool {pool} {verb} for it once pods have landed on a new node", pool, placement.node
    if pool not in growing:
        # The floors come from a plan without the pods that are left to the autoscaler.
        return "grows", f"pool {' or '.join(growing)} {verb} for it", growing[0], None
    return "grows", f"pool {pool} {verb} for it", pool, placement.node
