"""The clock of a replay, which jumps from one thing that is due to the next."""

import heapq
import math
from collections.abc import Callable
from itertools import count


class Timeline:
    """The time, and what is still to happen."""

    def __init__(self, epoch: float) -> None:
        self.epoch = epoch
        """The Unix time of the trace's second 0."""
        self.t = 0.0
        """In the trace's seconds."""
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._numbers = count()

    def clock(self) -> float:
        return self.epoch + self.t

    @property
    def next_due(self) -> float:
        return self._agenda[0][0] if self._agenda else math.inf

    def at(self, t: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (t, next(self._numbers), action))

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        self.at(self.t + seconds, action)

    def advance(self) -> None:
        """Moves on to the next moment at which something is due, and does all of that."""
        self.t = self.next_due
        while self.next_due <= self.t:
            heapq.heappop(self._agenda)[2]()
