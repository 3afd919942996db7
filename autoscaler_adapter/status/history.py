"""Recent decisions: what changed from one observation to the next."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from autoscaler_adapter.decide.decision import Decision
from autoscaler_adapter.decide.disruption.command import Step, nodes_of
from autoscaler_adapter.status.observation import Observation

_KEPT = 200
_MOST_AT_ONCE = 5


class _Kind(NamedTuple):
    """A kind of statement about pools, pods or nodes."""

    noun: str
    summary: str
    repeats: bool = False
    """A new wording is news. The reasons of pods and nodes change with every pod that comes or goes."""


_Standing = Mapping[_Kind, Mapping[str, str]]
"""What is said of each subject now, by its name."""
_STEERED = _Kind("pool", "steered", repeats=True)


class History:
    """A bounded list of changes, the newest first."""

    def __init__(self) -> None:
        self.entries: tuple[dict[str, Any], ...] = ()
        self._targets: Mapping[str, int] = {}
        self._standing: dict[_Kind, Mapping[str, str]] = {}
        self._decision: Decision | None = None

    def follow(self, seen: Observation) -> None:
        """Records what is new. One thread calls this, and any may read `entries`."""
        standing = dict(_of_pools(seen, self._standing.get(_STEERED, {})))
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
        new = ({"at": round(seen.now, 3), "subject": who, "message": what} for who, what in reversed(changes))
        self.entries = (*new, *self.entries)[:_KEPT]

    def _new(self, kind: _Kind, said: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        before = self._standing.get(kind, {})
        new = [k for k, text in said.items() if k not in before or (kind.repeats and before[k] != text)]
        if len(new) > _MOST_AT_ONCE:
            yield f"{len(new)} {kind.noun}s, such as {new[0]}", kind.summary
        else:
            yield from ((f"{kind.noun} {key}", said[key]) for key in new)


def _of_pools(seen: Observation, steered_before: Mapping[str, str]) -> _Standing:
    would = "would be " if seen.dry_run else ""
    return {
        _STEERED: {
            key: would + "given a " * (each.state == "floor") + (each.note or "back to its own bounds")
            for key, each in seen.steering.items()
            if each.note or key in steered_before
        },
        _Kind("pool", "paused"): {
            key: f"paused: {view.state.paused}" for key, view in seen.pools.items() if view.state.paused
        },
    }


def _of_decision(decision: Decision, seen: Observation) -> _Standing:
    marks, outcome = decision.marks, decision.outcome
    would = "would be " if seen.dry_run else ""
    free = nodes_of(each for each in outcome.disruptions if each.step is Step.DRAINING)
    stuck = decision.steering.plan.unplaceable
    plain = {
        "free to go": free,
        "closed to new pods": marks.closed,
        "cordoned, for showing no GPU": marks.broken,
    }
    return {
        _Kind("pod", "cannot run"): {key: f"cannot run: {why}" for key, why in stuck.items()},
        _Kind("node", f"{would}kept"): {name: f"{would}kept, as {why}" for name, why in marks.keep.items()},
        **{
            _Kind("node", would + text): dict.fromkeys(sorted(on), would + text) for text, on in plain.items()
        },
        _Kind("node", "replacement", repeats=True): {
            each.node: "dry run: " * seen.dry_run + each.message for each in outcome.events
        },
    }
