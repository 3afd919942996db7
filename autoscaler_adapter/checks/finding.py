"""What a check reports."""

from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    """A finding's severity: an error will go wrong, and a warning may go wrong or wastes money."""

    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True, slots=True)
class Finding:
    """One problem that `check` reports. Users silence findings by `id`, so an id never changes."""

    id: str
    level: Level
    subject: str
    message: str


def finding(id: str, level: Level, subject: str, *, fault: str, consequence: str, fix: str) -> Finding:
    """Returns a Finding whose message reads `FAULT, so CONSEQUENCE; FIX`."""
    return Finding(id, level, subject, f"{fault}, so {consequence}; {fix}")
