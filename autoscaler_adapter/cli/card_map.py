"""The card map in a terminal, from cards as `status/cards.py` describes them."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

HEADERS = ("card", "fill", "MiB", "cores", "slots")
_BAR_WIDTH = 20


def card_rows(node: Sequence[object], cards: Sequence[Mapping[str, Any]]) -> Iterator[Sequence[object]]:
    """Yields a row under HEADERS for each card, the first of them after the node's own cells."""
    if not cards:
        yield *node, "-", "", "", "", ""
    for number, card in enumerate(cards):
        memory = cores = "-"
        if card["cores"]:
            memory = f"{card['usedMemoryMiB']}/{card['memoryMiB']}" if card["memoryMiB"] else "unknown"
            cores = f"{card['usedCores']}/{card['cores']}"
        name = f"{card['count']} x {card['id']}" if card.get("count", 1) > 1 else number
        bar = _bar(card["fill"]) if card["usable"] else "unusable"
        first = [""] * len(node) if number else node
        yield *first, name, bar, memory, cores, f"{card['usedSlots']}/{card['slots']}"


def _bar(fill: float) -> str:
    full, empty = "█░" if (sys.stdout.encoding or "").lower().startswith("utf") else "#."
    filled = min(max(round(fill * _BAR_WIDTH), fill > 0), _BAR_WIDTH)
    return f"{full * filled}{empty * (_BAR_WIDTH - filled)} {fill:4.0%}"
