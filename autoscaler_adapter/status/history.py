"""Recent decisions: what changed from one observation to the next."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from autoscaler_adapter.decide.decision import Decision
from autoscaler_adapter.status.observation import Observation

_KEPT = 200
_MOST_AT_ONCE = 5

_Standing = Mapping[str, Mapping[str, str]]
"""By kind of statement, what is said of each subject now."""


class History:
    """A bounded list of changes, the newest first."""

    def __init__(self) -> None:
        self.entries: tuple[dict[str, Any], ...] = ()
        self._entries: deque[dict[str, Any]] = deque(maxlen=_KEPT)
        self._targets: Mapping[str, int] = {}
        self._standing: dict[str, Mapping[str, str]] = {}
        self._decision: Decision | None = None

    def follow(self, seen: Observation) -> None:
        """Records what is new. One thread calls this, and any may read `entries`."""
        standing = dict(_of_pools(seen))
        if seen.decision and seen.decision is not self._decision:
            self._decision = seen.decision
            standing |= _of_decision(seen.decision, seen)
        changes = [each for kind, said in standing.items() for each in self._new(kind, said)]
        self._standing |= standing
        before, self._targets = self._targets, {key: view.state.target for key, view in seen.pools.items()}
        changes += [
            (f"pool {key}", f"target went from {before[key]} to {target}")
            for key, target in self._targets.items()
            if before.get(key, target) != target
        ]
        if changes:
            at = round(seen.now, 3)
            self._entries.extendleft({"at": at, "subject": who, "message": what} for who, what in changes)
            self.entries = tuple(self._entries)

    def _new(self, kind: str, said: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        before, noun = self._standing.get(kind, {}), kind.partition(" ")[0]
        # A pod's reason holds figures that change with every other pod.
        new = [k for k, text in said.items() if k not in before or (noun != "pod" and before[k] != text)]
        for key in new[:_MOST_AT_ONCE]:
            yield f"{noun} {key}", said[key]
        if len(new) > _MOST_AT_ONCE:
            yield f"{len(new) - _MOST_AT_ONCE} more {noun}s", kind.partition(" ")[2]


def _of_pools(seen: Observation) -> _Standing:
    would = "would be " if seen.dry_run else ""
    return {
        "pool steered": {
            key: f"{would}given a {each.note}" if each.state == "floor" else would + each.note
            for key, each in seen.steering.items()
            if each.note
        },
        "pool paused": {k: f"paused: {why}" for k, view in seen.pools.items() if (why := view.state.paused)},
    }


def _of_decision(decision: Decision, seen: Observation) -> _Standing:
    would = "would be " if seen.dry_run else ""
    marks, review = decision.marks, decision.review
    free = sorted(set(review.weighed).difference(marks.keep, review.unremovable))
    return {
        "pod cannot run": {k: f"cannot run: {why}" for k, why in decision.steering.plan.unplaceable.items()},
        f"node {would}kept": dict.fromkeys(marks.keep, f"{would}kept from scale-down"),
        f"node {would}free to go": dict.fromkeys(free, f"{would}free to go"),
        f"node {would}tainted": dict.fromkeys(sorted(marks.idle), f"{would}tainted, to take no new pod"),
        f"node {would}cordoned": dict.fromkeys(sorted(marks.broken), f"{would}cordoned, as it shows no GPU"),
        "node in a replacement": {
            each.node: "dry run: " * seen.dry_run + each.message for each in decision.node_events
        },
    }
