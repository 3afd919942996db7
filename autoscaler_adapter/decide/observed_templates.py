"""Pools' templates, corrected by their live nodes.

A correction outlasts the nodes, or a pool at 0 would grow again for a pod that its last node refused.
"""

import heapq
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from autoscaler_adapter.model.cluster import Node
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.planner.observed import as_seen_live, like_the_next, shared_labels

log = logging.getLogger(__name__)

_NEWEST = 3
"""The next node will be like the last ones, whatever the old ones are. Three outvote one odd node."""


@dataclass(slots=True)
class _Observed:
    declared: Pool
    learnt: Pool
    usable: Sequence[Node] = ()
    settled: Sequence[Node] = ()
    newest: Sequence[Node] = ()
    differences: Sequence[str] = ()


class ObservedTemplates:
    """Remembers, for each pool, what its newest nodes were like."""

    def __init__(self) -> None:
        self._by_pool: dict[str, _Observed] = {}

    def apply(self, pool: Pool, usable: Sequence[Node], settling: Collection[str]) -> Pool:
        """Returns the corrected pool. The labels and taints of `settling` nodes may still change."""
        observed = self._by_pool.get(pool.id)
        if observed is None or observed.declared != pool:
            observed = self._by_pool[pool.id] = _Observed(pool, pool)
        settled = [node for node in usable if node.name not in settling] or observed.settled
        if usable and (usable, settled) != (observed.usable, observed.settled):
            known = {node.name: node for node in (*observed.newest, *usable)}
            observed.newest = heapq.nlargest(_NEWEST, known.values(), key=attrgetter("created_at", "name"))
            live, differences = as_seen_live(pool, observed.newest, usable)
            for difference in differences:
                if difference not in observed.differences:
                    log.warning("pool %s: %s; planning with the live figures", pool.id, difference)
            observed.learnt = _as_the_autoscaler_copies(live, like_the_next(pool, settled))
            observed.usable, observed.settled, observed.differences = usable, settled, differences
        return observed.learnt


def _as_the_autoscaler_copies(pool: Pool, nodes: Sequence[Node]) -> Pool:
    """Returns the pool with the nodes' labels and taints, as the autoscaler copies a live node."""
    if not nodes:
        return pool
    present = {taint.key for node in nodes for taint in node.taints}
    labels = {**pool.template.labels, **shared_labels(pool, nodes)}
    taints = tuple(taint for taint in pool.template.taints if taint.key in present)
    return replace(pool, template=replace(pool.template, labels=FrozenMap(labels), taints=taints))
