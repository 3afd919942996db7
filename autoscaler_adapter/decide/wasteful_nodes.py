"""Finds the nodes that cost far more than their pods need, and keeps new pods off them so that they empty."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from autoscaler_adapter.decide.node_states import NodeStates, Phase
from autoscaler_adapter.decide.patches import has_idle_taint, is_kept_by_others
from autoscaler_adapter.model.cluster import Pod
from autoscaler_adapter.model.plan import Plan, Room
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.planner.planner import Planner
from autoscaler_adapter.planner.prices import Prices
from autoscaler_adapter.planner.snapshot import LiveNode

WASTE_FACTOR = 1.4
"""A node is wasteful if it costs over this many times the new nodes that would hold its pods."""
PATIENCE_SECONDS = 600.0
"""A pod that has waited so long takes any room."""


class WastefulNodes:
    """Follows, from pass to pass, which nodes are wasteful."""

    def __init__(self, prices: Prices) -> None:
        self.nodes: dict[str, Pool] = {}
        """Those of the last pass, each with its pool."""
        self._prices = prices
        self._verdicts: dict[LiveNode, tuple[int, bool]] = {}

    def update(self, planner: Planner, seen: NodeStates) -> None:
        """Weighs the nodes that have changed. One that the pass has no time for stays as it is."""
        before, self._verdicts, self.nodes = self._verdicts, {}, {}
        for name, pool in self._dear_nodes(seen):
            live = planner.node(name)
            version, verdict = before.get(live, (None, None))
            if version != self._prices.version:
                verdict = self._is_wasteful(planner, live, pool, ())
            if verdict is not None:
                self._verdicts[live] = self._prices.version, verdict
            if has_idle_taint(live.info.node) if verdict is None else verdict:
                self.nodes[name] = pool

    def plan(
        self, planner: Planner, pods: Sequence[Pod], avoided: Collection[str], closed: Collection[str] = ()
    ) -> tuple[Plan, frozenset[str]]:
        """Returns a plan, and the nodes that it was kept off.

        Those are the `closed` ones, and the `avoided` ones that would be wasteful even with the pods. But no
        pod goes without a node for the sake of an avoided one.
        """
        plan = planner.plan(pods, closed)
        planned = _pods_by_node(plan, pods, avoided)
        worth_it = {
            name
            for name, more in planned.items()
            if name in self.nodes
            and not self._is_wasteful(planner, planner.node(name), self.nodes[name], more)
        }
        shunned = frozenset({*avoided, *closed} - worth_it)
        if planned.keys() <= worth_it:
            return plan, shunned
        around = planner.plan(pods, shunned)
        if around.unplaceable.keys() <= plan.unplaceable.keys():
            return around, shunned
        return plan, frozenset(closed)

    def _dear_nodes(self, seen: NodeStates) -> Iterator[tuple[str, Pool]]:
        """Yields the nodes that may be wasteful. One that stays whatever happens is paid for anyway."""
        for members in seen.pools.values():
            pool, state = members.pool, members.state
            dear = pool.price_per_hour > WASTE_FACTOR * self._prices.least(pool.priority)
            if dear and pool.gpus and state.target > state.min_size:
                nodes = (node for node in members.nodes[Phase.USABLE] if not is_kept_by_others(node))
                yield from ((node.name, pool) for node in nodes if not node.cordoned)

    def _is_wasteful(self, planner: Planner, live: LiveNode, pool: Pool, more: Sequence[Pod]) -> bool | None:
        # Patches would come and go with the pods of a busy node, and it has little room to keep them off.
        if live.fullness > 1 / WASTE_FACTOR:
            return False
        price = self._prices.of(planner.classes_of([live], more), pool.priority)
        return None if price is None else pool.price_per_hour > WASTE_FACTOR * price


def has_waited_long(pods: Sequence[Pod], planner: Planner, now: float) -> bool:
    """Returns whether a pod that some pool could hold has run out of patience."""
    return any(now - pod.created_at > PATIENCE_SECONDS and planner.usable_pools(pod) for pod in pods)


def _pods_by_node(plan: Plan, pods: Sequence[Pod], nodes: Collection[str]) -> Mapping[str, list[Pod]]:
    planned = defaultdict(list)
    for pod in pods if nodes else ():
        placement = plan.placements.get(pod.key)
        if placement and placement.room is Room.EXISTING and placement.node in nodes:
            planned[placement.node].append(pod)
    return planned
