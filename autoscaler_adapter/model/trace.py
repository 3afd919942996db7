"""A trace: when pods appeared, how long they ran and what they asked for."""

from dataclasses import dataclass

from autoscaler_adapter.model.frozen import Amounts

COLUMNS = ("name", "start", "seconds")
"""A column for each resource follows them."""


@dataclass(frozen=True, slots=True)
class TracePod:
    """One row of a trace."""

    name: str
    start: float
    seconds: float
    requests: Amounts
