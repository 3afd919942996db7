"""Pools as the cluster's nodes show them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from autoscaler_adapter.model.cluster import Cluster, Node
from autoscaler_adapter.model.names import POOL_LABEL
from autoscaler_adapter.model.plan import Supply
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.planner.observed import as_seen_live
from autoscaler_adapter.sharing.modes import sharing_for

_HASH = re.compile(r"-[a-z0-9]{7}\Z")


def pool_of_label(value: str, pools: Iterable[Pool]) -> Pool | None:
    """The pool that a `claudie.io/nodepool` value names, with or without Claudie's hash."""
    pools = list(pools)
    unhashed = _HASH.sub("", value)
    matches = (
        [pool for pool in pools if pool.id == value]
        or [pool for pool in pools if value in (pool.spec.name, pool.template.labels.get(POOL_LABEL))]
        # A pool whose own hash is known is not the one with another hash, as in a rolling update.
        or [pool for pool in pools if pool.id == unhashed]
    )
    return matches[0] if len(matches) == 1 else None


def supplies_from(cluster: Cluster, pools: Sequence[Pool]) -> list[Supply]:
    """With no back end to ask, a pool's size is its labelled nodes. Its figures are corrected by theirs."""
    by_label: dict[str, list[Node]] = defaultdict(list)
    for node in cluster.nodes.values():
        by_label[node.labels.get(POOL_LABEL, "")].append(node)
    members: dict[str, list[Node]] = defaultdict(list)
    for value, nodes in by_label.items():
        if value and (pool := pool_of_label(value, pools)):
            members[pool.id] += nodes
    return [_supply(cluster, pool, members[pool.id]) for pool in pools]


def _supply(cluster: Cluster, pool: Pool, nodes: Sequence[Node]) -> Supply:
    lasting = [node for node in nodes if not node.deleting]
    return Supply(
        as_seen_live(pool, lasting)[0],
        size=len(lasting),
        max_size=pool.spec.max_size,
        nodes=frozenset(node.name for node in nodes),
        coming=sum(_is_coming(cluster, pool, node) for node in lasting),
    )


def _is_coming(cluster: Cluster, pool: Pool, node: Node) -> bool:
    """It has no cards yet. One that is cordoned, or runs GPU pods, has lost them instead."""
    system = sharing_for(pool.sharing)
    if pool.gpus is None or node.cordoned or system.registered_gpus(node):
        return False
    return not any(system.request(pod) for pod in cluster.pods_by_node.get(node.name, ()))
