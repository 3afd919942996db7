"""Kubernetes quantities and Go's durations and booleans, to and from text."""

import math
import re
from fractions import Fraction
from functools import lru_cache

MIB = 2**20
GIB = 2**30
MAX_INT32 = 2**31 - 1
MAX_INT64 = 2**63 - 1
TRUE_WORDS = frozenset({"1", "t", "T", "true", "TRUE", "True"})

_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
# Digits are bounded so that no input can ask for a huge number.
_NUMBER = r"(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})"
_QUANTITY = re.compile(rf"([+-]?{_NUMBER})(?:[eE]([+-]?[0-9]{{1,3}})|([KMGTPE]i|[numkMGTPE]?))")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_DURATION_PART = re.compile(rf"({_NUMBER})({'|'.join(_SECONDS)})")


def parse_quantity(text: str) -> Fraction:
    """Returns the exact value of a quantity such as `500m` or `4Gi`. Raises ValueError."""
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text[:40]!r} is not a quantity; write a number such as 2, 500m or 4Gi")
    number, exponent, suffix = match.groups()
    if suffix in _BINARY:
        return Fraction(number) * _BINARY[suffix]
    return Fraction(number) * Fraction(10) ** (int(exponent) if exponent else _POWERS_OF_TEN[suffix])


@lru_cache(maxsize=4096)
def parse_amount(resource: str, text: str) -> int:
    """Returns a quantity in millicores for cpu, else in whole units, rounded up as Kubernetes does."""
    value = parse_quantity(text)
    if value < 0:
        raise ValueError(f"{text[:40]!r} is negative; write 0 or more")
    return min(math.ceil(value * 1000 if resource == "cpu" else value), MAX_INT64)


def format_amount(resource: str, amount: int) -> str:
    """Returns an amount as a Kubernetes quantity: the inverse of parse_amount."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and (resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")):
        for suffix in ("Gi", "Mi", "Ki"):
            if amount % _BINARY[suffix] == 0:
                return f"{amount // _BINARY[suffix]}{suffix}"
    return str(amount)


def parse_duration(text: str) -> float:
    """Returns the seconds in a Go duration such as `90s` or `1h30m`. Raises ValueError."""
    text = text.strip()
    if text == "0":
        return 0.0
    if not text or len(text) > 100 or _DURATION_PART.sub("", text):
        raise ValueError(f"{text[:40]!r} is not a duration; write one such as 90s, 15m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text))


def parse_boolean(text: str) -> bool:
    """Returns what Go's strconv.ParseBool does. Raises ValueError."""
    if text not in (*TRUE_WORDS, "0", "f", "F", "false", "FALSE", "False"):
        raise ValueError("is neither true nor false; write one of them")
    return text in TRUE_WORDS
