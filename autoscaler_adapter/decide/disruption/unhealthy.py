"""Nodes whose cards have died, and how many of them may be replaced."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from autoscaler_adapter.decide.decision_pass import Member, Pass
from autoscaler_adapter.model.reasons import Reason, Stay

_SHARE_AT_ONCE = 0.2
"""Of the GPU nodes, rounded up, as in Karpenter's node repair."""
_NO_CARDS = "its cards have vanished"


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """What is wrong with the cards of a cluster's nodes."""

    faults: dict[str, str] = field(default_factory=dict)
    """Each node whose fault has lasted, with a clause that names it."""
    stays: dict[str, Reason] = field(default_factory=dict)
    """Those of them that are not replaced now."""
    due: float = math.inf
    """When the next fault will have lasted."""


class UnhealthyNodes:
    """Follows faults from pass to pass."""

    def __init__(self) -> None:
        self._since: dict[str, float] = {}
        self._repairs: dict[str, tuple[float, str]] = {}
        """Node name → when its replacement began, and its pool."""
        self._born_unhealthy: set[str] = set()

    def diagnose(self, this: Pass, running: Collection[str], is_held: Callable[[Member], bool]) -> Diagnosis:
        """Returns the unhealthy nodes. The `running` ones are being replaced, and a held one cannot be."""
        before, self._since, faults, due = self._since, {}, {}, math.inf
        for member, fault, patience in _faults(this):
            since = self._since[member.name] = before.get(member.name, this.now)
            if this.now >= since + patience:
                faults[member.name] = fault
            else:
                due = min(due, since + patience)
        period = this.timings.repair_period
        self._repairs = {name: each for name, each in self._repairs.items() if this.now - each[0] < period}
        self._born_unhealthy &= faults.keys()
        limit, stays = math.ceil(_SHARE_AT_ONCE * len(this.members)), {}
        for name in sorted(faults.keys() - {*running}, key=lambda name: (self._since[name], name)):
            if is_held(member := this.members[name]):
                continue
            if reason := self._why_not(this, member):
                stays[name] = reason
            elif len(self._since) > limit and len({*self._repairs, *running} - {name}) >= limit:
                stays[name] = Reason(Stay.MANY_UNHEALTHY, measured=len(self._since), limit=limit)
            else:
                self._repairs[name] = this.now, member.pool.pool.id
        return Diagnosis(faults, stays, due)

    def _why_not(self, this: Pass, member: Member) -> Reason | None:
        """Returns why a node that still has working cards stays."""
        loss = member.live.card_loss
        if loss is None or loss.lost == loss.total:
            return None
        if working := working_pod(this, member):
            return Reason(Stay.STILL_WORKING, working)
        born, pool_id = member.live.info.node.created_at, member.pool.pool.id
        if any(key == pool_id and at <= born for at, key in self._repairs.values()):
            self._born_unhealthy.add(member.name)
        return Reason(Stay.UNHEALTHY_AGAIN, pool_id) if member.name in self._born_unhealthy else None


def working_pod(this: Pass, member: Member) -> str | None:
    """Returns the key of a pod that may still do work on a node that has lost only some of its cards."""
    loss = member.live.card_loss
    pods = member.live.movable if loss and loss.lost < loss.total else ()
    return next((p.key for p in pods if (loss and loss.others_in_use) or not this.planner.wants_gpu(p)), None)


def _faults(this: Pass) -> Iterator[tuple[Member, str, float]]:
    """Yields each node that seems unhealthy, how, and for how long that must last."""
    for member in this.members.values():
        if loss := member.live.card_loss:
            yield member, str(loss), this.timings.called_unhealthy
        elif member.name in this.nodes.cardless:
            yield member, _NO_CARDS, this.timings.cards_vanished
