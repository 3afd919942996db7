"""Replaces nodes by cheaper ones: a floor brings the new nodes up, then the guard lets the old ones go."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from autoscaler_adapter.decide.node_states import NodeStates, Phase
from autoscaler_adapter.decide.patches import applied_state, is_kept_by_others
from autoscaler_adapter.decide.scale_down import STOCK_UNNEEDED_SECONDS, is_too_busy
from autoscaler_adapter.model.cluster import Pod
from autoscaler_adapter.model.config import Consolidation
from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.plan import Plan, Room
from autoscaler_adapter.model.pool import Pool, ScalingOptions
from autoscaler_adapter.planner.drain_rules import DrainContext
from autoscaler_adapter.planner.planner import Planner
from autoscaler_adapter.planner.prices import Prices
from autoscaler_adapter.planner.snapshot import LiveNode
from autoscaler_adapter.sharing.base import gang_of

BUYING_SECONDS = 180.0
"""A replacement gets floors only at its start, so that it cannot buy again and again."""
_LEAST_SAVING = 0.05
_CANDIDATES = 8
_MOST_WEIGHED = 200
_MOST_CHECKED = 3
_MOST_PODS = 64
_LONGEST_HOURS = 10.0
"""In the order of candidates, a greater age counts for no more."""
_UNNEEDED_TIMES = 6
"""How long old and new nodes may be paid for together. Each scale-up puts all drains off by about one."""


class NodeEvent(NamedTuple):
    """Something to tell about a node."""

    node: str
    type: str
    reason: str
    message: str
    since: int
    """When the replacement began."""


class _Candidate(NamedTuple):
    live: LiveNode
    pool: Pool
    hours: float
    """Since its youngest pod came."""
    worth: float = 0.0
    """The price of its pods' shares of the nodes that suit them best."""


@dataclass(slots=True)
class Replacement:
    """Nodes that go together."""

    nodes: frozenset[str]
    since: int
    budget: float
    """The most that its new nodes may cost by the hour."""
    targets: Mapping[str, int] = EMPTY
    """The size to reach in a pool that gets a spare node, which no plan asks for."""
    arrived: bool = False
    """There has been room for all their pods."""


class Replacer:
    """Chooses one replacement at a time, and sees it through or undoes it.

    In a dry run no node comes and none is drained, so a replacement stays at its start until the next search.
    """

    def __init__(self, prices: Prices, *, dry_run: bool = False) -> None:
        self._dry_run = dry_run
        self.current: Replacement | None = None
        self.events: tuple[NodeEvent, ...] = ()
        """Of the latest start, and of its undoing."""
        self._prices = prices
        self._searched_at = -math.inf
        self._rests_until: dict[str, float] = {}
        self._weighed = 0

    def update(self, seen: NodeStates, autoscaler: ScalingOptions, now: float) -> frozenset[str]:
        """Returns the nodes that are being replaced. After a restart, their annotations say so."""
        self._rests_until = {name: until for name, until in self._rests_until.items() if now < until}
        usable = {
            node.name: (node, each) for each in seen.pools.values() for node in each.nodes[Phase.USABLE]
        }
        if self._dry_run and (self.current is None or now >= self._searched_at + _unneeded(autoscaler)):
            self.current, self.events = None, ()
            return frozenset()
        if self.current is None:
            recorded = {
                name: applied.replaced_since
                for name, (node, _) in usable.items()
                if (applied := applied_state(node))
                and applied.replaced_since
                and name not in self._rests_until
            }
            if not recorded:
                return frozenset()
            price = sum(usable[name][1].pool.price_per_hour for name in recorded)
            since = min(*recorded.values(), int(now))
            self.current = Replacement(frozenset(recorded), since, price * (1 - _LEAST_SAVING))
        current = self.current
        current.nodes = frozenset(name for name in current.nodes if name in usable)
        provision = max(each.state.provision_seconds for each in seen.pools.values()) if usable else 0
        if not current.nodes:
            self.current = None
        elif any(is_kept_by_others(usable[name][0]) for name in current.nodes):
            self.undo("a node has been marked to stay", autoscaler, now)
        elif now - current.since > provision + _UNNEEDED_TIMES * _unneeded(autoscaler):
            self.undo("the autoscaler has not drained it in time", autoscaler, now)
        return self.current.nodes if self.current else frozenset()

    def follow(
        self, plan: Plan, pods: Sequence[Pod], seen: NodeStates, autoscaler: ScalingOptions, now: float
    ) -> Mapping[str, int]:
        """Returns the nodes to add, by a plan for the old nodes' pods. Undoes it all if none will come."""
        current = self.current
        assert current
        placed = [plan.placements.get(pod.key) for pod in pods]
        coming = {each.pool for each in placed if each and each.pool and each.room is Room.COMING}
        short = Counter(
            {key: n - seen.pools[key].state.target for key, n in current.targets.items() if key in seen.pools}
        )
        current.arrived |= not +short and all(each and each.room is Room.EXISTING for each in placed)
        age = 0.0 if self._dry_run else now - current.since
        if current.arrived:
            # Pods that took the room since then are likely to end soon, as most young ones do.
            return {}
        if age < BUYING_SECONDS and all(placed) and round(plan.cost_per_hour - current.budget, 6) <= 0:
            # Nothing is bought until a restart would know what for.
            records = (applied_state(seen.cluster.nodes[name]) for name in current.nodes)
            recorded = self._dry_run or all(each and each.replaced_since for each in records)
            return Counter(plan.scale_up) | short if recorded else {}
        if not any(age < BUYING_SECONDS + seen.pools[key].state.provision_seconds for key in coming):
            self.undo("no room has come for its pods", autoscaler, now)
        return {}

    def undo(self, why: str, autoscaler: ScalingOptions, now: float) -> None:
        """Gives the replacement up. Its nodes take pods again, and are not tried for a while."""
        assert self.current
        names, since, self.current = sorted(self.current.nodes), self.current.since, None
        if self._dry_run:
            self.events = ()
            return
        self._rests_until |= dict.fromkeys(names, now + _UNNEEDED_TIMES * _unneeded(autoscaler))
        self.events += tuple(
            NodeEvent(name, "Warning", "ReplacementUndone", f"stays: {why}", since) for name in names
        )

    def search(
        self,
        planner: Planner,
        seen: NodeStates,
        staying: Collection[str],
        counted_on: Collection[str],
        tainted: Collection[str],
        settings: Consolidation,
        autoscaler: ScalingOptions,
        now: float,
    ) -> None:
        """Starts the replacement that saves most for each eviction, if one is due.

        The `staying` nodes are room unless `tainted`, and may be replaced unless they are `counted_on`.
        """
        # The autoscaler tells its unneeded time only after the first pass.
        if self.current or now < self._searched_at + _unneeded(autoscaler):
            return
        self._searched_at = now
        names = {name for name in staying if name not in counted_on and name not in self._rests_until}
        candidates = self._candidates(planner, seen, names, autoscaler, now)
        # Room that something else counts on may be gone by the time of the drain.
        room = planner.room_among(set(staying).difference(tainted, counted_on)) if candidates else []
        offers = []
        for size in range(1, min(settings.max_nodes, len(candidates)) + 1):
            for group in combinations(candidates, size):
                if size > 1 and not _merit(group, sum(each.worth for each in group), settings, autoscaler):
                    continue
                # Room elsewhere is left out for several nodes, so that their price can be remembered.
                lives = [each.live for each in group]
                pods = planner.left_over(lives[0], room) if size == 1 else planner.classes_of(lives)
                price = self._prices.of(pods, max(each.pool.priority for each in group))
                if (
                    price is not None
                    and (merit := _merit(group, price, settings, autoscaler))
                    and _may_go(group, seen)
                ):
                    offers.append((merit, group))
        for _, group in sorted(offers, key=lambda offer: -offer[0])[:_MOST_CHECKED]:
            lives, lowest = [each.live for each in group], max(each.pool.priority for each in group)
            for plan in planner.plan_replacement(lives, room):
                pools = [seen.pools[key].pool for key in plan.scale_up]
                if (
                    _merit(group, plan.cost_per_hour, settings, autoscaler)
                    and all(pool.priority >= lowest and pool.price_per_hour > 0 for pool in pools)
                    and planner.would_drain(lives, room, plan.scale_up)
                ):
                    self._start(group, plan, seen, now)
                    return

    def _start(self, group: Sequence[_Candidate], plan: Plan, seen: NodeStates, now: float) -> None:
        names = sorted(each.live.info.node.name for each in group)
        saving = sum(each.pool.price_per_hour for each in group) - plan.cost_per_hour
        new = " and ".join(f"{count} new of pool {key}" for key, count in sorted(plan.scale_up.items()))
        message = (
            f"replacing {', '.join(names)} by {new or 'room on other nodes'} saves ${saving:.2f} an hour"
        )
        spare = Counter(plan.scale_up) - Counter(
            str(each.pool) for each in plan.nodes if each.room is Room.NEW
        )
        targets = {key: seen.pools[key].state.target + n for key, n in plan.scale_up.items() if key in spare}
        self.current = Replacement(frozenset(names), int(now), plan.cost_per_hour, targets)
        self.events = tuple(NodeEvent(name, "Normal", "Replacing", message, int(now)) for name in names)

    def _candidates(
        self,
        planner: Planner,
        seen: NodeStates,
        names: Collection[str],
        autoscaler: ScalingOptions,
        now: float,
    ) -> list[_Candidate]:
        """Returns the nodes that have wasted most. In a large cluster, each search weighs the next few."""
        found = list(_old_enough(planner, seen, names, autoscaler, now))
        start = self._weighed % len(found) if len(found) > _MOST_WEIGHED else 0
        self._weighed = start + _MOST_WEIGHED
        context = planner.drain_context(now)
        movable = [
            each._replace(worth=sum(map(self._prices.share, planner.classes_of([each.live]))))
            for each in found[start : start + _MOST_WEIGHED]
            if can_be_replaced(each.live, planner, context)
        ]

        def wasted(each: _Candidate) -> float:
            return (each.pool.price_per_hour - each.worth) * min(each.hours, _LONGEST_HOURS)

        return sorted(movable, key=wasted, reverse=True)[:_CANDIDATES]


def can_be_replaced(live: LiveNode, planner: Planner, context: DrainContext) -> bool:
    """Returns whether the node's pods are such that a replacement may evict them."""
    # The autoscaler finds no other node for a pod whose extended resource is backed by DRA.
    backed = live.settings.extended_resources.keys()
    return (
        len(live.movable) <= _MOST_PODS
        and not (backed and any(backed & pod.spec.requests().keys() for pod in live.movable))
        and not live.blocked(context)
        and not any(map(gang_of, live.movable))
        and planner.is_fully_modelled(live)
    )


def _old_enough(
    planner: Planner, seen: NodeStates, names: Collection[str], autoscaler: ScalingOptions, now: float
) -> Iterator[_Candidate]:
    for members in seen.pools.values():
        pool = members.pool
        for node in members.nodes[Phase.USABLE] if pool.gpus and pool.price_per_hour > 0 else ():
            if node.name not in names or node.cordoned or is_kept_by_others(node):
                continue
            live = planner.node(node.name)
            if live.movable and not is_too_busy(live, pool, autoscaler):
                age = now - max(node.created_at, *(pod.created_at for pod in live.movable))
                if age >= _unneeded(autoscaler):
                    yield _Candidate(live, pool, age / 3600)


def _merit(
    group: Sequence[_Candidate], new_price: float, settings: Consolidation, autoscaler: ScalingOptions
) -> float:
    """Returns the hourly saving for each eviction, or 0 until the waste so far would have paid for the move.

    How long a pod will run is unknown. The best guess is as long again as it has run.
    """
    old_price = sum(each.pool.price_per_hour for each in group)
    saving, evictions = old_price - new_price, sum(len(each.live.movable) for each in group)
    if math.isinf(new_price) or saving <= _LEAST_SAVING * old_price:
        return 0.0
    overlap_hours = _UNNEEDED_TIMES * _unneeded(autoscaler) / 3600
    moving = new_price * overlap_hours + evictions * settings.eviction_cost
    return saving / evictions if saving * min(each.hours for each in group) > moving else 0.0


def _may_go(group: Sequence[_Candidate], seen: NodeStates) -> bool:
    pools = [each.pool.id for each in group]
    return all(
        seen.pools[key].state.target - pools.count(key) >= seen.pools[key].state.min_size for key in pools
    )


def _unneeded(autoscaler: ScalingOptions) -> float:
    return autoscaler.unneeded_seconds or STOCK_UNNEEDED_SECONDS
