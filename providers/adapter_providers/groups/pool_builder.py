"""Turns the groups that a search found into pools, each by itself."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from adapter_providers.groups.hints import Hints
from autoscaler_adapter.background import LogOnce
from autoscaler_adapter.errors import AdapterError, TransientError
from autoscaler_adapter.model.pool import Discovery, PoolNote, PoolSpec

log = logging.getLogger(__name__)
_G = TypeVar("_G")


class PoolBuilder:
    """Converts groups to pools. On a TransientError a pool keeps its spec, and so its held resizes."""

    def __init__(self) -> None:
        self._last: dict[str, PoolSpec] = {}
        self._log_once = LogOnce(log)

    def build(self, groups: Sequence[tuple[str, _G]], describe: Callable[[_G, Hints], PoolSpec]) -> Discovery:
        """Returns a pool or an error for each group, given as its name and what `describe` needs."""
        pools: dict[str, PoolSpec] = {}
        errors: dict[str, PoolNote] = {}
        warnings: list[PoolNote] = []
        namesakes = Counter(name for name, _ in groups)
        for name, group in sorted(groups, key=lambda pair: pair[0]):
            if namesakes[name] > 1:
                message = f"{namesakes[name]} groups have this name; narrow the search to one zone"
                errors[name] = PoolNote(name, message, "group-name-clash")
                continue
            hints = Hints()
            try:
                pools[name] = _described(describe, group, hints)
            except AdapterError as error:
                if isinstance(error, TransientError) and name in self._last:
                    pools[name] = self._last[name]
                else:
                    errors[name] = PoolNote(name, str(error), "group-left-out")
            warnings += (PoolNote(name, message) for message in hints.warnings)
        self._log_once.log_each(map(str, warnings))
        self._last = pools
        return Discovery(tuple(pools.values()), tuple(errors.values()))


def _described(describe: Callable[[_G, Hints], PoolSpec], group: _G, hints: Hints) -> PoolSpec:
    try:
        return hints.applied_to(describe(group, hints))
    except (LookupError, TypeError, ValueError) as error:
        # Only the kind, as the text could quote metadata that holds secrets.
        raise TransientError(
            f"its cloud describes it in an unexpected way ({type(error).__name__})"
        ) from error
