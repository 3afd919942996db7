"""Which pool a node belongs to."""

import re
from collections.abc import Iterable, Mapping, Sequence

from autoscaler_adapter.model.cluster import Node
from autoscaler_adapter.model.group import Instance
from autoscaler_adapter.model.names import POOL_LABEL
from autoscaler_adapter.model.pool import Pool

_HASH = re.compile(r"-[a-z0-9]{7}\Z")


class Membership:
    """Finds a node's pool: by the back ends' lists of `instances` and, where none lists it, by its label."""

    def __init__(self, pools: Sequence[Pool], instances: Mapping[str, Iterable[Instance]]) -> None:
        self._pools = pools
        members = [(key, instance) for key, listed in instances.items() for instance in listed]
        self._by_id = {member[1].id: member for member in members}
        self._by_name = {member[1].node_name: member for member in members if member[1].node_name}
        self._by_label: dict[str, str | None] = {"": None}

    def of(self, node: Node) -> tuple[str | None, Instance | None]:
        """Returns the pool's id, and the node's machine if the back end lists it."""
        member = self._by_id.get(node.provider_id) if node.provider_id else self._by_name.get(node.name)
        if member:
            return member
        label = node.labels.get(POOL_LABEL, "")
        if label not in self._by_label:
            pool = pool_of_label(label, self._pools)
            self._by_label[label] = pool.id if pool else None
        return self._by_label[label], None


def pool_of_label(value: str, pools: Sequence[Pool]) -> Pool | None:
    """Returns the pool that a `claudie.io/nodepool` value names, with or without Claudie's hash."""
    unhashed = _HASH.sub("", value)
    matches = (
        [pool for pool in pools if pool.id == value]
        or [pool for pool in pools if value in (pool.spec.name, pool.template.labels.get(POOL_LABEL))]
        # A pool whose own hash is known is not the one with another hash, as in a rolling update.
        or [pool for pool in pools if pool.id == unhashed]
    )
    return matches[0] if len(matches) == 1 else None
