"""Finds the nodes on which a shape may fit, without visiting the others."""

from collections.abc import Iterator

from autoscaler_adapter.planner.hosts import Host
from autoscaler_adapter.planner.sieve import Sieve


class HostIndex:
    """A binary tree over places in a fixed order. Each branch holds the shapes that may fit below it."""

    def __init__(self, sieve: Sieve, places: int) -> None:
        self._sieve = sieve
        self._first_leaf = 1 << max(places - 1, 0).bit_length()
        self._masks = [0] * (2 * self._first_leaf)

    def put(self, place: int, host: Host | None) -> None:
        self._set(place, self._sieve.fitting(host) & self._sieve.allowed(host) if host else 0)

    def strike(self, place: int, shapes: int) -> None:
        """Notes shapes that turned out not to fit. It is safe during a `find`."""
        self._set(place, self._masks[self._first_leaf + place] & ~shapes)

    def _set(self, place: int, mask: int) -> None:
        masks, at = self._masks, self._first_leaf + place
        while at and masks[at] != mask:
            masks[at] = mask
            mask |= masks[at ^ 1]
            at >>= 1

    def find(self, position: int, *, from_end: bool) -> Iterator[int]:
        masks, bit, pending = self._masks, 1 << position, [1]
        while pending:
            at = pending.pop()
            while masks[at] & bit:
                if at >= self._first_leaf:
                    yield at - self._first_leaf
                    break
                at = 2 * at + from_end
                pending.append(at ^ 1)
