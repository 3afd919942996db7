"""Keeps a pool out of the plan after a failed launch.

The autoscaler's own back-off does not hold against a floor, so the adapter needs one too.
"""

import math

FIRST_PAUSE_SECONDS = 300.0
_LONGEST_IN_FIRST_PAUSES = 6


class Pause:
    """Doubles with each failure, up to six times the first. A pool that stays sound that long starts over."""

    def __init__(self) -> None:
        self.first_seconds = FIRST_PAUSE_SECONDS
        self.seconds = 0.0
        self._until = -math.inf
        self._reason = ""

    def begin(self, reason: str, now: float) -> bool:
        """False during a pause: the machines of one bad scale-up fail one after another."""
        if now < self._until:
            return False
        longest = self.first_seconds * _LONGEST_IN_FIRST_PAUSES
        failed_lately = now < self._until + longest
        self.seconds = min(2 * self.seconds, longest) if failed_lately else self.first_seconds
        self._until, self._reason = now + self.seconds, reason
        return True

    def reason(self, now: float) -> str | None:
        return self._reason if now < self._until else None
