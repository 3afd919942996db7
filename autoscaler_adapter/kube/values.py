"""Parses and interns small values, so that thousands of similar pods share their memory."""

from collections.abc import Callable, Hashable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TypeVar, cast

from autoscaler_adapter.kube.wire import ObjectError
from autoscaler_adapter.model.frozen import EMPTY, Amounts, FrozenMap
from autoscaler_adapter.quantity import parse_amount

_T = TypeVar("_T", bound=Hashable)


# Bounded, unlike sys.intern on Python 3.12, so that months of pod churn leave nothing behind.
@lru_cache(maxsize=16384)
def text(value: str) -> str:
    """Returns the string, interned."""
    return value


@lru_cache(maxsize=4096)
def _first_seen(value: Hashable) -> Hashable:
    return value


def shared(value: _T) -> _T:
    """Returns an equal value that was seen recently, or else this one."""
    return cast(_T, _first_seen(value))


def text_map(items: Mapping[str, str]) -> Mapping[str, str]:
    """Returns an interned, immutable copy of a map of strings."""
    if not items:
        return EMPTY
    return shared(FrozenMap({text(key): text(value) for key, value in items.items()}))


def amounts(quantities: Mapping[str, str], path: str, unit_of: Callable[[str], str] = str) -> Amounts:
    """Returns a resource list with its quantities parsed. `path` is its field path, for errors.

    `unit_of` returns the resource in whose unit a key's quantity is counted.
    """
    parsed = {}
    for name, quantity in quantities.items():
        try:
            parsed[text(name)] = parse_amount(unit_of(name), quantity)
        except ValueError as error:
            raise ObjectError(f"{path}.{name}", str(error)) from None
    return shared(FrozenMap(parsed)) if parsed else EMPTY


def seconds(timestamp: str | None, path: str) -> float:
    """Returns an RFC 3339 timestamp as Unix seconds, or 0 if there is none."""
    if not timestamp:
        return 0.0
    try:
        moment = datetime.fromisoformat(timestamp)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise ObjectError(path, "is not a time; write one such as 2026-01-31T12:00:00Z") from None
