"""When a pool must not shrink, because the autoscaler may not know of the guard's marks yet."""

from collections.abc import Mapping

from autoscaler_adapter.model.names import SCALE_DOWN_DISABLED
from autoscaler_adapter.reconcile.census import Phase, PoolCensus
from autoscaler_adapter.reconcile.decider import Decision, Settings

LOOPS_UNTIL_SEEN = 2
"""The autoscaler lists nodes before Refresh, so only the second loop can be counted on to see a change."""
_RESPITE_MARGIN_SECONDS = 30.0
_CATCH_UP_SECONDS = 60.0
"""After an outage, the longest that client-go backs off before it lists again."""


class Holds:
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
        nodes = decision.census.cluster.nodes
        self._shown_unmarked &= nodes.keys()
        self._marked_in = {
            name: self._marked_in.get(name, self._loop)
            for name, node in nodes.items()
            if node.annotations.get(SCALE_DOWN_DISABLED) == "true"
        }
        safe_until = self._safe_until
        for pool in decision.census.pools.values():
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
        pool = decision.census.pools.get(pool_id)
        return pool is None or any(
            node.name in decision.marks.keep
            and node.name not in self._safe_until
            and not self._mark_is_seen(node.name)
            for phase, nodes in pool.nodes.items()
            if phase is not Phase.LEAVING
            for node in nodes
        )


def _respite(pool: PoolCensus, settings: Settings) -> float:
    """For how long a node is sure to stay once the autoscaler's timer for it has been reset."""
    unneeded = pool.pool.options.unneeded_seconds or settings.autoscaler.unneeded_seconds or 0.0
    return max(unneeded / 2, unneeded - _RESPITE_MARGIN_SECONDS)
