"""Cards as JSON, for the card maps of `plan`, `status` and the page."""

from typing import Any

from autoscaler_adapter.model.sharing import Card


def card_figures(card: Card) -> dict[str, Any]:
    """Returns what a card has and what is in use, with None for what is not known or not booked."""
    known, books = has_known_memory(card), card.cores > 0
    return {
        "id": card.id,
        "slots": card.slots,
        "usedSlots": card.used_slots,
        "memoryMiB": card.memory_mib if known else None,
        "usedMemoryMiB": card.used_memory_mib if known and books else None,
        "cores": card.cores if books else None,
        "usedCores": card.used_cores if books else None,
    }


def card_document(card: Card) -> dict[str, Any]:
    """Returns the card's figures, with how full it is: by memory or cores, else by slots."""
    fill = card.used_slots / (card.slots or 1)
    if card.cores:
        fill = max(card.used_memory_mib / (card.memory_mib or 1), card.used_cores / card.cores)
    return card_figures(card) | {"model": card.model, "usable": card.usable, "fill": round(fill, 6)}


def has_known_memory(card: Card) -> bool:
    # KAI may count in percent.
    return card.memory_mib > 0 and not card.has_unknown_memory and card.mode != "unlabelled"
