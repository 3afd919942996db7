"""Turns the latest Decision into each loop's bounds. The rules here count the autoscaler's loops."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from autoscaler_adapter.decide.core import Decision, Settings
from autoscaler_adapter.decide.fail_open import Cause, FailOpen
from autoscaler_adapter.decide.node_states import Phase, PoolNodes
from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.names import SCALE_DOWN_DISABLED
from autoscaler_adapter.pools.state import Bounds, PoolState

LOOPS_UNTIL_SEEN = 2
"""The autoscaler lists nodes before Refresh, so only the second loop can be counted on to see a change."""
_RESPITE_MARGIN_SECONDS = 30.0
_CATCH_UP_SECONDS = 60.0
"""After an outage, the longest that client-go backs off before it lists again."""


class ScaleDownHolds:
    def __init__(self) -> None:
        self._loop = 0
        self._marked_in: dict[str, int] = {}
        self._shown_unmarked: set[str] = set()
        self._safe_until: dict[str, float] = {}
        self._was_stale = False
        self._others_lag_until = 0.0

    def begin_loop(self, marks_shown: Mapping[str, bool]) -> None:
        """`marks_shown` says, by node, whether the autoscaler's own copy had the mark in its last loop."""
        self._loop += 1
        self._shown_unmarked -= marks_shown.keys()
        self._shown_unmarked.update(name for name, marked in marks_shown.items() if not marked)

    def observe(self, decision: Decision, settings: Settings) -> None:
        nodes = decision.node_states.cluster.nodes
        self._shown_unmarked &= nodes.keys()
        self._marked_in = {
            name: self._marked_in.get(name, self._loop)
            for name, node in nodes.items()
            if node.annotations.get(SCALE_DOWN_DISABLED) == "true"
        }
        safe_until = self._safe_until
        for pool in decision.node_states.pools.values():
            respite = _respite(pool, settings)
            for phase, members in pool.nodes.items():
                for node in members:
                    if self._mark_is_seen(node.name):
                        safe_until[node.name] = decision.at + respite
                    elif phase is Phase.BOOTING:
                        safe_until[node.name] = min(decision.at, node.created_at) + respite
        self._safe_until = {name: until for name, until in safe_until.items() if decision.at < until}

    def held(self, pool_ids: set[str], decision: Decision | None, settings: Settings) -> set[str]:
        """Which of these pools keep their size in this loop. `decision` is None while the view is stale."""
        weighs_nodes = settings.autoscaler.unneeded_seconds is not None
        if decision and self._was_stale and weighs_nodes:
            # Our view may recover before the autoscaler's pods do, or the scheduler's taints.
            self._others_lag_until = decision.at + _CATCH_UP_SECONDS
        self._was_stale = decision is None
        if decision is None or decision.at < self._others_lag_until:
            return pool_ids
        return {key for key in pool_ids if self._has_unseen_mark(decision, key)}

    def _mark_is_seen(self, node: str) -> bool:
        stood_for = self._loop - self._marked_in.get(node, self._loop)
        return stood_for >= LOOPS_UNTIL_SEEN and node not in self._shown_unmarked

    def _has_unseen_mark(self, decision: Decision, pool_id: str) -> bool:
        """A node that cannot have been unneeded for long is let off.

        Each hold restarts the timers of the whole pool, so a busy pool would otherwise never shrink.
        """
        pool = decision.node_states.pools.get(pool_id)
        return pool is None or any(
            node.name in decision.marks.keep
            and node.name not in self._safe_until
            and not self._mark_is_seen(node.name)
            for phase, nodes in pool.nodes.items()
            if phase is not Phase.LEAVING
            for node in nodes
        )


def _respite(pool: PoolNodes, settings: Settings) -> float:
    """For how long a node is sure to stay once the autoscaler's timer for it has been reset."""
    unneeded = pool.pool.options.unneeded_seconds or settings.autoscaler.unneeded_seconds or 0.0
    return max(unneeded / 2, unneeded - _RESPITE_MARGIN_SECONDS)


log = logging.getLogger(__name__)

UNANSWERED_LOOPS = 3
RETRY_FLOOR_SECONDS = 300.0


@dataclass(frozen=True, slots=True)
class SteeringStatus:
    state: str = "idle"
    """idle, floor, capped or open."""
    note: str = ""
    cause: Cause | None = None


class LoopBounds:
    def __init__(self, *, dry_run: bool = False) -> None:
        self.loop = 0
        self.statuses: Mapping[str, SteeringStatus] = {}
        self._dry_run = dry_run
        self._floors: dict[str, tuple[int, int]] = {}
        """Pool to its target under a floor, and the loop in which it first stood there."""
        self._unanswered_until: Mapping[str, float] = {}
        self._misleading_in: dict[str, int] = {}
        self._holds = ScaleDownHolds()

    def begin_loop(
        self, states: Mapping[str, PoolState], now: float, marks_shown: Mapping[str, bool] = EMPTY
    ) -> None:
        """Comes before the loop's planning pass, which needs to know of floors that went unanswered."""
        self.loop += 1
        self._holds.begin_loop(marks_shown)
        unanswered = {key: until for key, until in self._unanswered_until.items() if now < until}
        for key, (target, first_loop) in self._floors.items():
            stood_still = key in states and states[key].target == target
            if stood_still and self.loop - first_loop >= UNANSWERED_LOOPS and key not in unanswered:
                unanswered[key] = now + RETRY_FLOOR_SECONDS
                log.warning(
                    "pool %s: the autoscaler left a floor unanswered for %d loops. Likely causes: it runs"
                    " without --enforce-node-group-min-size; it has backed off from this pool; it has reached"
                    " --max-nodes-total or a resource limit; it finds the cluster unhealthy; or an error ends"
                    " its loop early. Its own log says which",
                    *(key, UNANSWERED_LOOPS),
                )
        self._unanswered_until = unanswered

    def unanswered(self) -> frozenset[str]:
        return frozenset(self._unanswered_until)

    def observe(self, decision: Decision, settings: Settings) -> None:
        """Notes in which loop each thing was first, or last, seen."""
        self._misleading_in.update(dict.fromkeys(decision.misleading, self.loop))
        self._holds.observe(decision, settings)

    def bounds(
        self,
        decision: Decision | None,
        stale: str | None,
        states: Mapping[str, PoolState],
        settings: Settings,
    ) -> dict[str, Bounds]:
        """`decision` is None, and `stale` says why, when the view cannot be trusted."""
        config = settings.config
        bounds, statuses, floors = {}, {}, {}
        guarded = {key for key, state in states.items() if config.guard and state.pool.gpus}
        held = self._holds.held(guarded, decision, settings)
        for key, state in states.items():
            low, high, status = state.min_size, state.max_size, SteeringStatus()
            if decision is None and state.pool.gpus:
                status = _open(FailOpen(Cause.STALE_VIEW, stale or ""))
            elif decision and config.steering:
                low, high, status = self._steered(decision, state)
            if status.state == "floor" and not self._dry_run:
                target, first_loop = self._floors.get(key, (-1, 0))
                floors[key] = state.target, first_loop if target == state.target else max(self.loop, 1)
            if key in held:
                low = max(low, state.target)
            bounds[key], statuses[key] = Bounds(low, high, status.note), status
            self._log_change(key, status)
        self.statuses, self._floors = statuses, floors
        return bounds

    def _steered(self, decision: Decision, state: PoolState) -> tuple[int, int, SteeringStatus]:
        key, low, target = state.pool.id, state.min_size, state.target
        intent = decision.steering.intents.get(key)
        if intent is None:
            return low, state.max_size, SteeringStatus()
        # Counted from the plan's own target, so that a plan from before a scale-up buys nothing twice.
        floor = min(intent.target, target) + (0 if state.paused else intent.add)
        misled = key in self._misleading_in and self.loop - self._misleading_in[key] < LOOPS_UNTIL_SEEN
        is_open = intent.open and not state.paused and not misled
        high = state.max_size if is_open else max(floor, target)
        if floor > target:
            return (
                floor,
                high,
                SteeringStatus("floor", f"floor of {floor}: waiting pods need {floor - target} more"),
            )
        if intent.open and is_open:
            return low, high, _open(intent.open)
        why = (
            "a node does not show all its room yet"
            if intent.open
            else "waiting pods need no more nodes of it"
        )
        return low, high, SteeringStatus("capped", f"capped: {state.paused or why}")

    def _log_change(self, pool_id: str, status: SteeringStatus) -> None:
        if status != self.statuses.get(pool_id, SteeringStatus()):
            level = logging.WARNING if status.state == "open" else logging.INFO
            prefix = "dry run: " if self._dry_run else ""
            log.log(level, "%spool %s: %s", prefix, pool_id, status.note or "back to its own bounds")


def _open(doubt: FailOpen) -> SteeringStatus:
    return SteeringStatus("open", f"failing open: {doubt.message}", doubt.cause)
