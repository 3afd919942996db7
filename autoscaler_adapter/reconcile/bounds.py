"""Turns the latest Decision into each loop's bounds. The rules here count the autoscaler's loops."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.pools.state import Bounds, PoolState
from autoscaler_adapter.reconcile.decider import Decision, Settings
from autoscaler_adapter.reconcile.doubts import Cause, Doubt
from autoscaler_adapter.reconcile.holds import LOOPS_UNTIL_SEEN, Holds

log = logging.getLogger(__name__)

UNANSWERED_LOOPS = 3
RETRY_FLOOR_SECONDS = 300.0


@dataclass(frozen=True, slots=True)
class Verdict:
    state: str = "idle"
    """idle, floor, capped or open."""
    note: str = ""
    cause: Cause | None = None


class LoopBounds:
    def __init__(self, *, dry_run: bool = False) -> None:
        self.loop = 0
        self.verdicts: Mapping[str, Verdict] = {}
        self._dry_run = dry_run
        self._floors: dict[str, tuple[int, int]] = {}
        """Pool to its target under a floor, and the loop in which it first stood there."""
        self._unanswered_until: Mapping[str, float] = {}
        self._misleading_in: dict[str, int] = {}
        self._holds = Holds()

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
        bounds, verdicts, floors = {}, {}, {}
        guarded = {key for key, state in states.items() if config.guard and state.pool.gpus}
        held = self._holds.held(guarded, decision, settings)
        for key, state in states.items():
            low, high, verdict = state.min_size, state.max_size, Verdict()
            if decision is None and state.pool.gpus:
                verdict = _open(Doubt(Cause.STALE_VIEW, stale or ""))
            elif decision and config.steering:
                low, high, verdict = self._steered(decision, state)
            if verdict.state == "floor" and not self._dry_run:
                target, first_loop = self._floors.get(key, (-1, 0))
                floors[key] = state.target, first_loop if target == state.target else max(self.loop, 1)
            if key in held:
                low = max(low, state.target)
            bounds[key], verdicts[key] = Bounds(low, high, verdict.note), verdict
            self._log_change(key, verdict)
        self.verdicts, self._floors = verdicts, floors
        return bounds

    def _steered(self, decision: Decision, state: PoolState) -> tuple[int, int, Verdict]:
        key, low, target = state.pool.id, state.min_size, state.target
        course = decision.steering.courses.get(key)
        if course is None:
            return low, state.max_size, Verdict()
        # Counted from the plan's own target, so that a plan from before a scale-up buys nothing twice.
        floor = min(course.target, target) + (0 if state.paused else course.add)
        misled = key in self._misleading_in and self.loop - self._misleading_in[key] < LOOPS_UNTIL_SEEN
        is_open = course.open and not state.paused and not misled
        high = state.max_size if is_open else max(floor, target)
        if floor > target:
            return floor, high, Verdict("floor", f"floor of {floor}: waiting pods need {floor - target} more")
        if course.open and is_open:
            return low, high, _open(course.open)
        why = (
            "a node does not show all its room yet"
            if course.open
            else "waiting pods need no more nodes of it"
        )
        return low, high, Verdict("capped", f"capped: {state.paused or why}")

    def _log_change(self, pool_id: str, verdict: Verdict) -> None:
        if verdict != self.verdicts.get(pool_id, Verdict()):
            level = logging.WARNING if verdict.state == "open" else logging.INFO
            prefix = "dry run: " if self._dry_run else ""
            log.log(level, "%spool %s: %s", prefix, pool_id, verdict.note or "back to its own bounds")


def _open(doubt: Doubt) -> Verdict:
    return Verdict("open", f"failing open: {doubt.message}", doubt.cause)
