"""Which nodes of one pool are meant to go.

Claudie's own record will not do: every scale-up in the cluster erases its marks and keeps the lowered target.
"""

from dataclasses import dataclass

from adapter_providers.claudie.state import NodePoolState, NodeState, Stage

BLIND_SECONDS = 300.0
"""Claudie reuses names and addresses. A node that was out of sight for this long may be another machine."""


@dataclass(frozen=True, slots=True)
class _Sent:
    name: str
    address: str
    target_before: int


class Marks:
    """Our own record of the nodes that are marked for deletion."""

    def __init__(self) -> None:
        self._address_by_name: dict[str, str] = {}
        self._unanswered: _Sent | None = None
        self._seen_at = 0.0

    def __contains__(self, name: str) -> bool:
        return name in self._address_by_name

    def add(self, name: str, node: NodeState) -> None:
        self._address_by_name[name] = node.address

    def add_if_it_landed(self, name: str, node: NodeState, target_before: int) -> None:
        """Records a mark whose call had no clear answer. It counts if the next read shows a lower target."""
        self._unanswered = _Sent(name, node.address, target_before)

    def observe(self, pool: NodePoolState, now: float) -> None:
        if (sent := self._unanswered) and pool.target_size < sent.target_before:
            self._address_by_name[sent.name] = sent.address
        remembered = self._address_by_name if now - self._seen_at < BLIND_SECONDS else {}
        self._address_by_name = {
            name: node.address
            for name, node in pool.nodes.items()
            if node.stage is Stage.MARKED
            or (node.stage is Stage.JOINED and remembered.get(name) == node.address)
        }
        self._unanswered, self._seen_at = None, now

    def erased(self, pool: NodePoolState) -> list[NodeState]:
        return [node for name, node in pool.nodes.items() if name in self and node.stage is Stage.JOINED]
