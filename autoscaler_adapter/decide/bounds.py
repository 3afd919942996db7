"""Each pool's minSize and maxSize, from the latest Decision. The rules here count the autoscaler's loops."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from autoscaler_adapter.decide.decision import Decision, Settings
from autoscaler_adapter.decide.disruption.thresholds import NO_THRESHOLDS
from autoscaler_adapter.decide.fail_open import Cause, FailOpen
from autoscaler_adapter.decide.node_states import Phase, PoolNodes
from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.names import SCALE_DOWN_DISABLED
from autoscaler_adapter.model.pool import ScalingOptions
from autoscaler_adapter.pools.state import Bounds, PoolState, States

log = logging.getLogger(__name__)

UNANSWERED_LOOPS = 3
RETRY_FLOOR_SECONDS = 300.0
LOOPS_UNTIL_SEEN = 2
"""The autoscaler lists nodes before Refresh, so only the second loop can be counted on to see a change."""
_MARGIN_SECONDS = 30.0
_LONGEST_HOLD_SECONDS = 300.0
"""For one node's mark. A node that refuses patches would otherwise hold its pool for good."""
_CATCH_UP_SECONDS = 60.0
"""After an outage, the longest that client-go backs off before it lists again."""


class ScaleDownHolds:
    """Finds the pools that must not shrink, as the autoscaler may not have seen the guard's marks yet."""

    def __init__(self, *, dry_run: bool = False) -> None:
        self._dry_run = dry_run
        self._unseen_since: dict[str, tuple[float, int]] = {}
        """Node to the time and the loop from which it has held its pool."""
        self._given_up: set[str] = set()
        self._marked_in: dict[str, int] = {}
        self._shown_unmarked: set[str] = set()
        self._safe_until: dict[str, float] = {}
        self._was_stale = False
        self._others_lag_until = 0.0

    def begin_loop(self, marks_shown: Mapping[str, bool]) -> None:
        """Records, by node, whether the autoscaler's own copy had the mark in its last loop."""
        self._shown_unmarked -= marks_shown.keys()
        self._shown_unmarked.update(name for name, marked in marks_shown.items() if not marked)

    def observe(self, decision: Decision, settings: Settings, loop: int) -> None:
        """Records when each mark appeared, and which nodes the autoscaler cannot remove yet."""
        nodes = decision.node_states.cluster.nodes
        self._shown_unmarked &= nodes.keys()
        self._marked_in = {
            name: self._marked_in.get(name, loop)
            for name, node in nodes.items()
            if node.annotations.get(SCALE_DOWN_DISABLED) == "true"
        }
        safe_until = self._safe_until
        for pool in decision.node_states.pools.values():
            safe_seconds = _safe_seconds(pool, settings)
            for phase, members in pool.nodes.items():
                for node in members:
                    if self._mark_is_seen(node.name, loop):
                        safe_until[node.name] = decision.at + safe_seconds
                    elif phase is Phase.BOOTING or decision.at < node.created_at + safe_seconds:
                        safe_until[node.name] = min(decision.at, node.created_at) + safe_seconds
        self._safe_until = {name: until for name, until in safe_until.items() if decision.at < until}

    def held(
        self, pool_ids: set[str], decision: Decision | None, settings: Settings, loop: int, now: float
    ) -> set[str]:
        """Returns which of the pools keep their size in this loop. `decision` is None on a stale cache."""
        weighs_nodes = settings.autoscaler.unneeded_seconds is not None
        if decision and self._was_stale and weighs_nodes:
            # Our view may recover before the autoscaler's pods do, or the scheduler's taints.
            self._others_lag_until = now + _CATCH_UP_SECONDS
        self._was_stale = decision is None
        if decision is None or now < self._others_lag_until:
            # No mark can be written now, so this time does not count against any.
            self._unseen_since = {k: since for k, since in self._unseen_since.items() if k in self._given_up}
            return pool_ids
        pools = decision.node_states.pools
        unseen = {
            name: key for key in pool_ids & pools.keys() for name in self._unseen_marks(decision, key, loop)
        }
        self._unseen_since = {name: self._unseen_since.get(name, (now, loop)) for name in unseen}
        given_up = {
            name
            for name, (since, first_loop) in self._unseen_since.items()
            if now - since >= _LONGEST_HOLD_SECONDS and loop - first_loop > 2 * LOOPS_UNTIL_SEEN
        }
        for name in () if self._dry_run else sorted(given_up - self._given_up):
            log.warning(
                "pool %s may shrink again, and the autoscaler may drain node %s, which should stay (%s): the"
                " guard's mark has not reached it in %d s. See why the node refuses patches, or set %s=true"
                " on it yourself",
                *(unseen[name], name, decision.marks.keep[name], _LONGEST_HOLD_SECONDS, SCALE_DOWN_DISABLED),
            )
        self._given_up = given_up
        return (pool_ids - pools.keys()) | {key for name, key in unseen.items() if name not in given_up}

    def _mark_is_seen(self, node: str, loop: int) -> bool:
        stood_for = loop - self._marked_in.get(node, loop)
        return stood_for >= LOOPS_UNTIL_SEEN and node not in self._shown_unmarked

    def _unseen_marks(self, decision: Decision, pool_id: str, loop: int) -> Iterator[str]:
        """Yields the nodes that must stay and have no mark that counts. A recently needed one is exempt.

        Each hold restarts the timers of the whole pool, so a busy pool would otherwise never shrink.
        """
        return (
            node.name
            for phase, nodes in decision.node_states.pools[pool_id].nodes.items()
            if phase is not Phase.LEAVING
            for node in nodes
            if node.name in decision.marks.keep
            and node.name not in self._safe_until
            and not self._mark_is_seen(node.name, loop)
        )


def _safe_seconds(pool: PoolNodes, settings: Settings) -> float:
    """Returns how long a node is sure to stay once the autoscaler has reset its timer."""
    unneeded = pool.pool.options.unneeded_seconds or settings.autoscaler.unneeded_seconds or 0.0
    return max(unneeded / 2, unneeded - _MARGIN_SECONDS)


@dataclass(frozen=True, slots=True)
class SteeringStatus:
    """What steering does with one pool, for logs and metrics."""

    state: str = "idle"
    """idle, floor, capped or open."""
    note: str = ""
    cause: Cause | None = None


class BoundsPolicy:
    """The one place that decides the bounds which the autoscaler is given."""

    def __init__(self, *, dry_run: bool = False) -> None:
        self.loop = 0
        self.statuses: Mapping[str, SteeringStatus] = {}
        self._dry_run = dry_run
        self._floors: dict[str, tuple[int, int]] = {}
        """Pool to its target under a floor, and the loop in which it first stood there."""
        self._unanswered_until: Mapping[str, float] = {}
        self._hid_room_in: dict[str, int] = {}
        self._holds = ScaleDownHolds(dry_run=dry_run)

    def begin_loop(self, states: States, now: float, marks_shown: Mapping[str, bool] = EMPTY) -> None:
        """Counts the loop, and finds the floors that the autoscaler has left unanswered."""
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
        """Returns the pools that get no floor for now, as the last one went unanswered."""
        return frozenset(self._unanswered_until)

    def observe(self, decision: Decision, settings: Settings) -> None:
        """Records in which loop the decision's marks and hidden room were seen."""
        self._hid_room_in.update(dict.fromkeys(decision.hiding_room, self.loop))
        self._holds.observe(decision, settings, self.loop)

    def steered(
        self,
        decision: Decision | None,
        stale: str | None,
        states: States,
        settings: Settings,
        room: int | None,
        now: float,
    ) -> dict[str, Bounds]:
        """Returns this loop's bounds. With no `decision`, every pool fails open and none may shrink."""
        config = settings.config
        bounds, statuses, floors = {}, {}, {}
        guarded = {key for key, state in states.items() if config.guard and state.pool.gpus}
        held = self._holds.held(guarded, decision, settings, self.loop, now)
        for key, state in states.items():
            low, high, status = state.min_size, state.max_size, SteeringStatus()
            if decision is None and state.pool.gpus:
                status = _open(FailOpen(Cause.STALE_VIEW, stale or "there is no recent plan"))
            elif decision and config.steering:
                low, high, status = self._of_intent(decision, state)
            if status.state == "floor" and not self._dry_run:
                target, first_loop = self._floors.get(key, (-1, 0))
                floors[key] = state.target, first_loop if target == state.target else max(self.loop, 1)
            options, withheld = _options(decision, state, settings)
            if key in held or withheld:
                low = max(low, state.target)
            bounds[key] = self.clamped(state, Bounds(low, high, status.note, options), room)
            statuses[key] = status
            self._log_change(key, status)
        self.statuses, self._floors = statuses, floors
        return bounds

    def clamped(self, state: PoolState, wanted: Bounds | None, room: int | None) -> Bounds:
        """Returns the wanted bounds, or else the user's, inside the user's and maxNodesTotal's `room`."""
        wanted = wanted or Bounds(state.min_size, state.max_size)
        # The autoscaler drains before it deletes, so a dry run must keep it from trying.
        low, high = (state.target, state.max_size) if self._dry_run else (wanted.min_size, wanted.max_size)
        high = max(state.min_size, min(high, state.max_size, high if room is None else state.target + room))
        return replace(wanted, min_size=max(state.min_size, min(low, high)), max_size=high)

    def _of_intent(self, decision: Decision, state: PoolState) -> tuple[int, int, SteeringStatus]:
        key, low, target = state.pool.id, state.min_size, state.target
        intent = decision.steering.intents.get(key)
        if intent is None:
            return low, state.max_size, SteeringStatus()
        # Counted from the plan's own target, so that a plan from before a scale-up buys nothing twice.
        floor = min(intent.target, target) + (0 if state.paused else intent.add)
        misled = key in self._hid_room_in and self.loop - self._hid_room_in[key] < LOOPS_UNTIL_SEEN
        is_open = intent.open and not state.paused and not misled
        high = max(floor + (intent.room if is_open else 0), target)
        if floor > target:
            note = f"floor of {floor}: {intent.needed_by} {floor - target} more"
            return floor, high, SteeringStatus("floor", note)
        if intent.open and is_open:
            return low, high, _open(intent.open)
        why = "a node does not show all its room yet" if intent.open else "waiting pods need no more nodes"
        return low, high, SteeringStatus("capped", f"capped: {state.paused or why}")

    def _log_change(self, pool_id: str, status: SteeringStatus) -> None:
        if status != self.statuses.get(pool_id, SteeringStatus()):
            level = logging.WARNING if status.state == "open" else logging.INFO
            prefix = "dry run: " if self._dry_run else ""
            log.log(level, "%spool %s: %s", prefix, pool_id, status.note or "back to its own bounds")


def _options(
    decision: Decision | None, state: PoolState, settings: Settings
) -> tuple[ScalingOptions | None, bool]:
    """Returns the options to give in place of the pool's own, if any, and whether its own are withheld.

    A reply with options has no field for the startup time, so from 1.35 the autoscaler takes it for 0.
    Booting nodes would count as unready, and a few of those stop scaling in every pool. While the options are
    withheld the pool must keep its size, or the flags would remove nodes that its options keep.
    """
    own = state.pool.options
    if decision is None or (nodes := decision.node_states.pools.get(state.pool.id)) is None:
        return None, False
    if nodes.nodes[Phase.BOOTING]:
        return ScalingOptions(), own.over(settings.autoscaler) != settings.autoscaler
    # The guard's marks keep the pool's other nodes.
    return NO_THRESHOLDS.over(own) if state.pool.id in decision.without_thresholds else None, False


def _open(why: FailOpen) -> SteeringStatus:
    return SteeringStatus("open", f"failing open: {why.message}", why.cause)


def frozen_bounds(state: PoolState) -> Bounds:
    """Returns bounds that keep a pool at its size, for one that appeared in the middle of a loop."""
    size = min(max(state.target, state.min_size), state.max_size)
    return Bounds(size, size)
