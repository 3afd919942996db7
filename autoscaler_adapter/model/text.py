"""Text from pods, nodes and files, made safe for a message, and compared by its spelling."""

import difflib
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

from autoscaler_adapter.errors import shortened


def printable(text: str) -> str:
    """Returns the text as one shortened line, with newlines, terminal escapes and direction marks escaped."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return shortened(text)


def shown(value: object) -> str:
    """Returns a value from a file, quoted and shortened for a message."""
    if isinstance(value, str):
        return repr(value if len(value) <= 60 else value[:57] + "...")
    return "nothing" if value is None else "a mapping" if isinstance(value, dict) else "a list"


def suggestion(name: str, known: Iterable[str]) -> str:
    """Returns the hint for an unknown name: the closest known name, or else a list of them."""
    by_folded = {candidate.lower(): candidate for candidate in islice(known, 500)}
    for nearest in difflib.get_close_matches(name[:80].lower(), by_folded, n=1, cutoff=0.5):
        return f"did you mean {by_folded[nearest]}?"
    return f"use one of {', '.join(islice(by_folded.values(), 30))}" if by_folded else "there are none"


@lru_cache(maxsize=256)
def resembles(name: str, known: str) -> bool:
    """Returns whether `name` looks like a misspelling of `known`."""
    return bool(difflib.get_close_matches(name[:80].lower(), [known.lower()], cutoff=0.8))
