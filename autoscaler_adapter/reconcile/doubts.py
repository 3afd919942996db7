"""Finds the waiting pods for which the plan may be wrong."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from autoscaler_adapter.model.cluster import Cluster, Pod
from autoscaler_adapter.model.plan import Placement, Plan, Room
from autoscaler_adapter.reconcile.census import Census, Phase

FIT_PATIENCE_SECONDS = 30.0
STRIKE_SECONDS = 3600.0


class Cause(StrEnum):
    UNMODELLED = "unmodelled-constraint"
    FLOOR_UNANSWERED = "floor-unanswered"
    STILL_WAITING = "fits-but-waits"
    DID_NOT_LAND = "did-not-land"
    UNSERVED = "unserved-by-other-pools"
    SHARED_POD = "shares-a-pod-with-an-open-pool"
    STALE_VIEW = "stale-view"


@dataclass(frozen=True, slots=True)
class Doubt:
    cause: Cause
    message: str


@dataclass(slots=True)
class _Wait:
    workload: str
    room: Room | None = None
    since: float = 0.0
    """Of the unbroken stretch with this kind of room."""
    bought: tuple[str, float] | None = None
    """The pool whose coming node it was planned on, and when."""


def workload_of(pod: Pod) -> str:
    """The same for a pod and its replacement."""
    return f"{pod.namespace}/{pod.owner.uid or pod.owner.name}" if pod.owner else pod.key


class Doubts:
    def __init__(self) -> None:
        self.strikes: Mapping[str, float] = {}
        """Workloads with a pod that did not land on the node bought for it, and when that lapses."""
        self._waits: dict[str, _Wait] = {}
        self._recalled: deque[Mapping[str, float]] = deque()

    def recall(self, strikes: Mapping[str, float]) -> None:
        """Adds an earlier run's strikes at the next pass. Safe from another thread."""
        self._recalled.append(strikes)

    def assess(self, pods: Sequence[Pod], plan: Plan, census: Census, now: float) -> dict[str, Doubt]:
        """By pod key. `pods` are those that were planned."""
        while self._recalled:
            self.strikes = {**self._recalled.popleft(), **self.strikes}
        before, self._waits = self._waits, {}
        passed_over = _latest_empty_arrivals(plan, census)
        doubts = {}
        for pod in pods:
            wait = before.pop(pod.uid) if pod.uid in before else _Wait(workload_of(pod))
            self._waits[pod.uid] = wait
            placement = plan.placements.get(pod.key)
            _follow(wait, placement, census, now)
            if placement and (doubt := self._doubt(wait, placement, passed_over, now)):
                doubts[pod.key] = doubt
        self._forgive(before, census.cluster, now)
        return doubts

    def needs_node_since(self, pod: Pod) -> float | None:
        wait = self._waits.get(pod.uid)
        return wait.since if wait and wait.room is Room.NEW else None

    def _doubt(
        self, wait: _Wait, placement: Placement, passed_over: Mapping[str, float], now: float
    ) -> Doubt | None:
        stuck = placement.room is Room.EXISTING and now - wait.since > FIT_PATIENCE_SECONDS
        if wait.bought:
            # A pod whose room went to others needs another node. One that leaves a new node empty does not.
            pool_id, bought_at = wait.bought
            spurned = placement.room is Room.NEW and passed_over.get(pool_id, 0.0) >= bought_at
            if (stuck or spurned) and wait.workload not in self.strikes:
                self.strikes = {**self.strikes, wait.workload: now + STRIKE_SECONDS}
        if placement.unmodelled:
            return Doubt(Cause.UNMODELLED, f"the plan does not model {', '.join(placement.unmodelled)}")
        if wait.workload in self.strikes:
            return Doubt(Cause.DID_NOT_LAND, "a pod of its workload did not land on the node bought for it")
        if stuck:
            return Doubt(Cause.STILL_WAITING, "it should fit on a node that exists, but still waits")
        return None

    def _forgive(self, no_longer_waiting: Mapping[str, _Wait], cluster: Cluster, now: float) -> None:
        """A strike ends once a pod of the workload lands after all, or when its time is up and none waits."""
        left = {
            uid: wait.workload for uid, wait in no_longer_waiting.items() if wait.workload in self.strikes
        }
        landed = (
            {left[pod.uid] for pod in cluster.pods() if pod.node_name and pod.uid in left} if left else set()
        )
        waiting = {wait.workload for wait in self._waits.values()}
        self.strikes = {
            workload: until
            for workload, until in self.strikes.items()
            if workload not in landed and (now < until or workload in waiting)
        }


def _follow(wait: _Wait, placement: Placement | None, census: Census, now: float) -> None:
    room = placement.room if placement else None
    if room is not wait.room or (placement and placement.node in census.settling):
        wait.room, wait.since = room, now
    if placement and placement.pool and room is Room.COMING:
        wait.bought = placement.pool, wait.bought[1] if wait.bought else now


def _latest_empty_arrivals(plan: Plan, census: Census) -> dict[str, float]:
    """For each pool, when the newest node arrived that has no pod and gets none in the plan."""
    planned = {placement.node for placement in plan.placements.values()}
    latest: dict[str, float] = {}
    for pool_id, pool in census.pools.items():
        for node in pool.nodes[Phase.USABLE]:
            arrived = census.arrived_at.get(node.name)
            hosted = census.cluster.pods_by_node.get(node.name, ())
            if arrived and node.name not in planned and all(pod.tied_to_node for pod in hosted):
                latest[pool_id] = max(latest.get(pool_id, 0.0), arrived)
    return latest
