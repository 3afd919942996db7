"""What a Decision says of each node: whether it stays and why, and its cards."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from autoscaler_adapter.decide.decision import Decision
from autoscaler_adapter.decide.node_states import Phase
from autoscaler_adapter.decide.patches import has_foreign_mark
from autoscaler_adapter.decide.scale_down import BLOCKED
from autoscaler_adapter.model.names import SCALE_DOWN_DISABLED
from autoscaler_adapter.model.plan import PlannedNode
from autoscaler_adapter.planner.drain_rules import Drain, drain_of
from autoscaler_adapter.planner.node_info import card_usage
from autoscaler_adapter.planner.snapshot import LiveNode
from autoscaler_adapter.sharing.holdings import HeldCard, Holding, holdings, summed
from autoscaler_adapter.status.cards import card_document, has_known_memory

STATES = ("broken", "unusable", "booting", "replacing", "leaving", "free", "tainted", "kept", "unguarded")
"""In the order in which nodes are listed."""

_BY_PHASE = {
    Phase.BOOTING: ("booting", "it has joined, and cannot take GPU pods yet"),
    Phase.BROKEN: ("broken", "it joined, but never became ready with its cards registered"),
    Phase.UNUSABLE: ("unusable", "it is not ready, or its cards are not registered"),
    Phase.LEAVING: ("leaving", "it is being deleted"),
}


class NodeRow(NamedTuple):
    """A node with its state, and the reason for that."""

    name: str
    live: LiveNode
    state: str
    reason: str


def node_rows(decision: Decision) -> list[NodeRow]:
    """Returns each node that is in a pool or has cards, by state and then by name."""
    phases = {
        node.name: phase
        for pool in decision.node_states.pools.values()
        for phase in _BY_PHASE
        for node in pool.nodes[phase]
    }
    by_state: dict[str, list[NodeRow]] = {state: [] for state in STATES}
    for name in sorted(decision.nodes):
        if (live := decision.nodes[name]).pool or live.info.cards:
            state, reason = _BY_PHASE[phases[name]] if name in phases else _verdict(name, live, decision)
            by_state[state].append(NodeRow(name, live, state, reason))
    return [row for rows in by_state.values() for row in rows]


def _verdict(name: str, live: LiveNode, decision: Decision) -> tuple[str, str]:
    marks, review = decision.marks, decision.review
    anyway = review.unremovable.get(name)
    # A pod that blocks the drain is the reason that a user can do most about.
    stays = anyway if anyway == BLOCKED else marks.keep.get(name) or anyway
    meanwhile = f"; it stays, as {stays}" if stays else ""
    if name in marks.replaced:
        return "replacing", f"its pods cost less on other nodes{meanwhile}"
    if name in review.weighed and not stays:
        why = "its pods have room on nodes that stay" if live.movable else "it is empty"
        return "free", why + ", and its taint keeps new pods off" * (name in marks.idle)
    if name in marks.idle:
        why = "its pods cost less on other nodes" if live.movable else "it is empty"
        return "tainted", f"{why}, so new pods are kept off{meanwhile}"
    if stays:
        return "kept", stays
    if has_foreign_mark(live.info.node):
        return "kept", f"someone else has set {SCALE_DOWN_DISABLED}"
    if live.pool is None:
        return "unguarded", "it is in none of the adapter's pools"
    return "unguarded", "the autoscaler alone decides whether it stays"


def node_document(row: NodeRow, decision: Decision) -> dict[str, Any]:
    """Returns a node with its cards, filled by pod."""
    reason, context = row.reason, decision.review.context
    if reason.endswith(BLOCKED) and context:
        blocking = next(pod for pod in row.live.movable if drain_of(pod, context) is Drain.BLOCK)
        reason += f", {blocking.key}"
    return {
        "name": row.name,
        "pool": row.live.pool,
        "state": row.state,
        "reason": reason,
        "scaleDownDisabled": row.name in decision.marks.keep,
        "tainted": row.name in decision.marks.idle,
        **_contents(row.live),
    }


# A LiveNode is the same object until its node or its pods change.
@lru_cache(maxsize=512)
def _contents(live: LiveNode) -> dict[str, Any]:
    info = live.info
    held = holdings(info.sharing, info.node, info.pods)
    named = {each.pod for each in (*held.unlocated, *(h for card in held.cards for h in card.holdings))}
    return {
        "cards": list(map(_held_card, held.cards)),
        "note": held.note or None,
        "unlocatedPods": sorted({each.pod for each in held.unlocated}),
        "otherPods": sorted(pod.key for pod in info.pods if pod.key not in named),
    }


def planned_document(node: PlannedNode, pods: Sequence[str]) -> dict[str, Any]:
    """Returns a node that is on its way or to be added. The plan keeps each card's sum, not its pods."""
    books = any(card.cores for card in node.cards)
    cards = map(HeldCard, node.cards) if books else summed(node.cards)
    return {
        "name": node.name,
        "pool": node.pool,
        "room": node.room.value,
        "pods": list(pods),
        "cards": list(map(_held_card, cards)),
    }


def _held_card(held: HeldCard) -> dict[str, Any]:
    card = held.card
    stranded = card_usage((card,)).stranded_memory_mib if has_known_memory(card) else 0
    return card_document(card) | {
        "count": held.count,
        "strandedMiB": stranded,
        "pods": list(_pods(held)),
    }


def _pods(held: HeldCard) -> Iterator[dict[str, Any]]:
    card = held.card

    def share(each: Holding) -> float:
        if card.used_memory_mib:
            return each.memory_mib / (card.memory_mib or 1)
        return each.cores / (card.cores or 1) if card.used_cores else each.slots / (card.slots or 1)

    for each in sorted(held.holdings):
        yield {
            "pod": each.pod,
            "slots": each.slots,
            "memoryMiB": each.memory_mib if card.cores and has_known_memory(card) else None,
            "cores": each.cores if card.cores else None,
            "share": round(share(each), 4),
        }
