"""Keeps calls within Azure's rate limits, which are token buckets, so that Azure need not refuse one."""

import threading
from collections.abc import Callable, Hashable
from typing import NamedTuple

from adapter_providers.azure.api import Api
from autoscaler_adapter.errors import TransientError


class Limit(NamedTuple):
    """A rate limit, from Microsoft's "Compute throttling limits"."""

    calls: str
    per_minute: int
    burst: int


READS = Limit("reads of one scale set", 12, 36)
RESIZES = Limit("resizes of one scale set", 4, 12)
OPERATIONS = Limit("reads of one operation", 15, 45)
SET_LISTS = Limit("listings of scale sets", 360, 1080)
MEMBER_LISTS = Limit("listings of machines", 300, 900)


class Limits:
    """The buckets of one subscription. Safe to use from any thread."""

    def __init__(self, _subscription: Api, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._full_at: dict[tuple[Limit, Hashable], float] = {}
        self._lock = threading.Lock()

    def spend(self, limit: Limit, scope: Hashable = None) -> None:
        """Counts one call, or raises TransientError if it must wait.

        The error has no `retry_after`, which would hold up the subscription's other scale sets too.
        """
        seconds_each = 60 / limit.per_minute
        with self._lock:
            now = self._clock()
            full_at = max(now, self._full_at.get((limit, scope), now))
            if full_at - now > (limit.burst - 1) * seconds_each:
                raise TransientError(f"waiting, as Azure allows {limit.per_minute} {limit.calls} a minute")
            self._full_at[limit, scope] = full_at + seconds_each
