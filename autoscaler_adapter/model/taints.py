"""Taints and tolerations, of nodes and of devices."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


@dataclass(frozen=True, slots=True)
class Taint:
    """A node's taint. `time_added` stays text, so that rewriting a node's taints loses nothing."""

    key: str
    value: str = ""
    effect: str = "NoSchedule"
    time_added: str | None = None


@dataclass(frozen=True, slots=True)
class Toleration:
    """A pod's toleration of a taint."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


def untolerated(tolerations: Sequence[Toleration], taints: Iterable[Taint]) -> Taint | None:
    """Returns the first of the taints that none of the tolerations covers."""
    return next((taint for taint in taints if not any(_tolerates(each, taint) for each in tolerations)), None)


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator in ("", "Equal"):
        return toleration.value == taint.value
    return toleration.operator == "Exists" or compares(taint.value, toleration.operator, toleration.value)


def compares(value: str, operator: str, bound: str) -> bool:
    """Returns whether both are integers, and `Gt` or `Lt` holds between them."""
    if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
        return False
    return int(value) > int(bound) if operator == "Gt" else operator == "Lt" and int(value) < int(bound)
