"""Remembers answers that seldom change."""

from collections.abc import Callable
from typing import Generic, TypeVar

from autoscaler_adapter.errors import TransientError

_V = TypeVar("_V")

HOUR_SECONDS = 3600.0


class Memo(Generic[_V]):
    """A cache with expiry, for one thread. An expired value still serves on a TransientError."""

    def __init__(self, clock: Callable[[], float], seconds: float = HOUR_SECONDS) -> None:
        self._clock = clock
        self._seconds = seconds
        self._answers: dict[str, tuple[float, _V]] = {}

    def get(self, key: str, ask: Callable[[], _V]) -> _V:
        now, known = self._clock(), self._answers.get(key)
        if known and now - known[0] < self._seconds:
            return known[1]
        try:
            answer = ask()
        except TransientError:
            if known:
                return known[1]
            raise
        kept = {other: each for other, each in self._answers.items() if now - each[0] < 24 * HOUR_SECONDS}
        self._answers = kept | {key: (now, answer)}
        return answer
