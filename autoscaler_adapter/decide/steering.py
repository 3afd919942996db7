"""Decides, from a plan, which pools get a floor, which are capped and which fail open."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from autoscaler_adapter.decide.fail_open import Cause, FailOpen, FailOpenTracker
from autoscaler_adapter.decide.node_states import NodeStates
from autoscaler_adapter.model.cluster import Pod
from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.plan import Plan, Room, Supply
from autoscaler_adapter.planner.planner import Planner

AUTOSCALER_PATIENCE_SECONDS = 60.0
"""The autoscaler lets a GPU pod wait 30 s. After twice that, it is not going to act."""
_LANDING_SECONDS = 15.0

_UNANSWERED = FailOpen(Cause.FLOOR_UNANSWERED, "the autoscaler does not answer floors")
_UNSERVED = FailOpen(Cause.UNSERVED, "no pool without GPUs has grown for it")


@dataclass(frozen=True, slots=True)
class PoolIntent:
    """What steering wants of one pool."""

    target: int
    """As the plan saw it."""
    add: int = 0
    open: FailOpen | None = None
    """Why the pool keeps the user's maximum. Otherwise it is capped."""


@dataclass(frozen=True, slots=True)
class Steering:
    """A plan for the waiting pods, and what follows from it for each pool."""

    intents: Mapping[str, PoolIntent] = EMPTY
    """Empty while no GPU pod waits."""
    plan: Plan = Plan()
    pods: tuple[Pod, ...] = ()
    """Those that were planned."""
    reasons: Mapping[str, FailOpen] = EMPTY
    """By pod key, why the pod is left to the autoscaler."""
    gpu_pods: int = 0


class SteeringPolicy:
    """Plans for the waiting pods, and turns the plan into an intent for each pool."""

    def __init__(self) -> None:
        self.fail_open = FailOpenTracker()
        self._left_alone_since: dict[str, float] = {}

    def steer(
        self,
        planner: Planner,
        nodes: NodeStates,
        supplies: Mapping[str, Supply],
        waiting: Sequence[Pod],
        unanswered: Collection[str],
        now: float,
    ) -> Steering:
        """Returns this pass's Steering. `unanswered` are the pools whose floors the autoscaler ignores."""
        pods = [pod for pod in waiting if planner.wants_gpu(pod)]
        gpu_pods = len(pods)
        plain = [pod for pod in waiting if not planner.wants_gpu(pod)] if pods else []
        capped_only, unserved = self._sort_plain_pods(planner, supplies, plain, now)
        pods += capped_only
        plan = planner.plan(pods)
        reasons = self.fail_open.assess(pods, plan, nodes, now)
        if not pods:
            return Steering()
        for key, placement in plan.placements.items():
            if placement.room is Room.NEW and placement.pool in unanswered:
                reasons.setdefault(key, _UNANSWERED)
        reasons.update((pod.key, _UNSERVED) for pod in unserved)
        opened = _open_pools(planner, supplies, plan, [*pods, *unserved], reasons)
        overlooked = self._overlooked(plan, pods, reasons, now)
        landing = _is_landing(plan, nodes, now)
        intents = {}
        for key, supply in supplies.items():
            if key in opened:
                intents[key] = PoolIntent(supply.size, 0 if supply.coming else overlooked[key], opened[key])
            elif supply.pool.gpus:
                intents[key] = PoolIntent(supply.size, 0 if landing else plan.scale_up.get(key, 0))
        return Steering(intents, plan, tuple(pods), reasons, gpu_pods)

    def _sort_plain_pods(
        self, planner: Planner, supplies: Mapping[str, Supply], pods: Sequence[Pod], now: float
    ) -> tuple[list[Pod], list[Pod]]:
        """Of pods without a GPU: those that only capped pools can hold, and those that other pools fail."""
        before, self._left_alone_since = self._left_alone_since, {}
        capped_only, unserved = [], []
        for pod in pods:
            usable = [supplies[key] for key in planner.usable_pools(pod)]
            others = [supply for supply in usable if not supply.pool.gpus]
            if len(others) == len(usable) or any(supply.coming for supply in others):
                continue
            if not any(map(_can_grow, others)):
                capped_only.append(pod)
                continue
            since = self._left_alone_since[pod.uid] = before.get(pod.uid, now)
            if now - since > AUTOSCALER_PATIENCE_SECONDS:
                unserved.append(pod)
        return capped_only, unserved

    def _overlooked(
        self, plan: Plan, pods: Sequence[Pod], reasons: Collection[str], now: float
    ) -> Counter[str]:
        """Returns the nodes to add to open pools for fully modelled pods that have waited 60 s.

        The autoscaler cannot see a fragmented card, so one stuck pod would otherwise starve its whole pool.
        """
        nodes = set()
        for pod in pods:
            since = self.fail_open.needs_node_since(pod)
            if since is not None and now - since > AUTOSCALER_PATIENCE_SECONDS and pod.key not in reasons:
                placement = plan.placements[pod.key]
                nodes.add((placement.pool or "", placement.node))
        return Counter(pool_id for pool_id, _ in nodes)


def _is_landing(plan: Plan, nodes: NodeStates, now: float) -> bool:
    """Pods are about to land on a node that has just come. Which ones is the scheduler's choice, so wait."""
    return any(
        each.room is Room.EXISTING and now - nodes.arrived_at.get(each.node, 0.0) < _LANDING_SECONDS
        for each in plan.placements.values()
    )


def _can_grow(supply: Supply) -> bool:
    return supply.size < supply.max_size and not supply.paused


def _open_pools(
    planner: Planner,
    supplies: Mapping[str, Supply],
    plan: Plan,
    pods: Sequence[Pod],
    reasons: Mapping[str, FailOpen],
) -> dict[str, FailOpen]:
    """Returns the pools that a pod which fails open could use, and those whose floor would buy twice."""
    opened: dict[str, FailOpen] = {}
    choices = set()
    for pod in pods:
        usable = [key for key in planner.usable_pools(pod) if supplies[key].pool.gpus]
        choices.add(frozenset(key for key in usable if _can_grow(supplies[key])))
        if reason := reasons.get(pod.key):
            for key in usable:
                if not supplies[key].paused and key not in opened:
                    opened[key] = FailOpen(reason.cause, f"pod {pod.key}: {reason.message}")
    planned = plan.scale_up.keys()
    while exposed := {key for c in choices if c & opened.keys() for key in c & planned} - opened.keys():
        shared = FailOpen(Cause.SHARED_POD, "a waiting pod could use both this pool and an open one")
        opened.update(dict.fromkeys(exposed, shared))
    return opened
