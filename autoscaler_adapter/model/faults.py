"""What goes wrong during a simulated run. Times are the trace's seconds."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from autoscaler_adapter.model.fields import Duration, Positive, Section


class Kind(StrEnum):
    """What a fault is."""

    DEAD_CARDS = "dead-cards"
    RECLAIM = "reclaim"
    OUTAGE = "outage"
    ROLL = "roll"
    RESTART = "restart"


_KEYS = {
    Kind.DEAD_CARDS: ("pod", "pool", "nodes", "cards"),
    Kind.RECLAIM: ("pod", "pool", "nodes", "notice"),
    Kind.OUTAGE: ("pool", "lasts"),
    Kind.ROLL: (),
    Kind.RESTART: (),
}


@dataclass(frozen=True, slots=True)
class Fault(Section):
    """One thing that goes wrong."""

    at: Duration
    kind: Kind
    pod: str | None = None
    """It strikes the node that this pod of the trace is on."""
    pool: str | None = None
    nodes: Positive | None = None
    """How many of the pool's nodes it strikes, the oldest first. Unset is all."""
    cards: Positive | None = None
    """How many of a node's cards die, the pod's first. Unset is all."""
    notice: Duration | None = None
    """From the notice until the machine is taken. Unset is two minutes."""
    lasts: Duration | None = None

    @model_validator(mode="after")
    def _has_the_keys_of_its_kind(self) -> Self:
        keys = _KEYS[self.kind]
        given = {key for each in _KEYS.values() for key in each if getattr(self, key) is not None}
        if extra := sorted(given.difference(keys)):
            raise ValueError(f"a fault of kind {self.kind} has no {extra[0]}; remove it")
        if self.kind is Kind.OUTAGE and given != set(keys):
            raise ValueError("an outage needs pool and lasts; add what is missing")
        if "pod" in keys and ("pod" in given) == ("pool" in given):
            raise ValueError("say which nodes it strikes, with either pod or pool")
        if {"pod", "nodes"} <= given:
            raise ValueError("a pod is on one node; remove nodes, or name a pool")
        return self


@dataclass(frozen=True, slots=True)
class Faults(Section):
    """The file that `simulate --faults` reads."""

    version: Literal["1"] = "1"
    faults: Annotated[tuple[Fault, ...], Field(min_length=1)] = ()
