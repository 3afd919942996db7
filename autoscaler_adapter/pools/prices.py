"""Hourly prices for the autoscaler's price expander."""

from collections.abc import Sequence

from autoscaler_adapter.errors import NotFoundError
from autoscaler_adapter.model.cluster import Node, Pod
from autoscaler_adapter.model.names import POOL_LABEL
from autoscaler_adapter.model.pool import Pool

_COPY_PREFIX = "template-node-for-"


def node_price(node: Node, pool_id: str | None, pools: Sequence[Pool]) -> float:
    """The autoscaler prices copies of a template, which keep its labels and are named after the group."""
    by_id = {pool.id: pool for pool in pools}
    copy_of = (
        node.name.removeprefix(_COPY_PREFIX).rpartition("-")[0]
        if node.name.startswith(_COPY_PREFIX)
        else None
    )
    for key in (pool_id, copy_of, node.labels.get(POOL_LABEL)):
        if key in by_id:
            return by_id[key].price_per_hour
    raise NotFoundError(f"node {node.name[:100]!r} belongs to no pool")


def pod_price(pod: Pod, pools: Sequence[Pool]) -> float:
    """The least that the pod's share of a node costs in any pool. Its largest share of a resource counts."""
    shares = [(_share(pod, pool), pool.price_per_hour) for pool in pools]
    fitting = [share * price for share, price in shares if share <= 1]
    return min(fitting or [max((price for _, price in shares), default=0.0)])


def _share(pod: Pod, pool: Pool) -> float:
    offered = pool.template.allocatable
    requests = {name: amount for name, amount in pod.spec.requests().items() if amount}
    return max(
        (amount / offered[name] if offered.get(name) else 2 for name, amount in requests.items()), default=0
    )
