"""What a check reports."""

from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    ERROR = "error"
    """It will go wrong."""
    WARNING = "warning"
    """It may go wrong, or it wastes money."""


@dataclass(frozen=True, slots=True)
class Finding:
    id: str
    """Users silence findings by it, so it never changes."""
    level: Level
    subject: str
    message: str


def finding(id: str, level: Level, subject: str, *, fault: str, consequence: str, fix: str) -> Finding:
    return Finding(id, level, subject, f"{fault}, so {consequence}; {fix}")
