"""Which pool a live node belongs to."""

from collections.abc import Iterable, Mapping

from autoscaler_adapter.model.cluster import Node
from autoscaler_adapter.model.group import Instance
from autoscaler_adapter.model.names import POOL_LABEL
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.planner.supply import pool_of_label


class Membership:
    """The back end's list decides. The label covers a node that joins before that list shows its machine."""

    def __init__(self, pools: Iterable[Pool], instances: Mapping[str, Iterable[Instance]]) -> None:
        self._pools = list(pools)
        members = [(key, instance) for key, listed in instances.items() for instance in listed]
        self._by_id = {member[1].id: member for member in members}
        self._by_name = {member[1].node_name: member for member in members if member[1].node_name}
        self._by_label: dict[str, str | None] = {}

    def of(self, node: Node) -> tuple[str | None, Instance | None]:
        """The pool's id, and the machine where the back end lists it."""
        member = self._by_id.get(node.provider_id) if node.provider_id else self._by_name.get(node.name)
        if member:
            return member
        label = node.labels.get(POOL_LABEL)
        if label is None:
            return None, None
        if label not in self._by_label:
            pool = pool_of_label(label, self._pools)
            self._by_label[label] = pool.id if pool else None
        return self._by_label[label], None
