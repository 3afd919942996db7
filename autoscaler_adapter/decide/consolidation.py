"""Joins headroom, replacement and the taint on wasteful nodes to steering and the guard."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from autoscaler_adapter.decide.node_states import NodeStates, Phase, PoolNodes
from autoscaler_adapter.decide.patches import has_idle_taint
from autoscaler_adapter.decide.replacement import Replacer, can_be_replaced
from autoscaler_adapter.decide.scale_down import Reserved
from autoscaler_adapter.decide.steering import PoolIntent, Steering
from autoscaler_adapter.decide.wasteful_nodes import WastefulNodes, has_waited_long
from autoscaler_adapter.model.cluster import Container, Pod, PodSpec
from autoscaler_adapter.model.config import Config, Headroom
from autoscaler_adapter.model.plan import Plan, Room
from autoscaler_adapter.model.pool import ScalingOptions
from autoscaler_adapter.planner.planner import Planner
from autoscaler_adapter.planner.prices import Prices

FOR_HEADROOM = "headroom counts on it"
FOR_REPLACEMENT = "the pods of a node that is being replaced count on it"
_BELOW_ANY_PRIORITY = -(2**31) - 1


class Consolidator:
    """In each pass, call `begin_pass`, `plan` for steering, `reserve`, and after the guard `finish_pass`."""

    def __init__(self, *, dry_run: bool = False) -> None:
        self._prices = Prices()
        self._wasteful = WastefulNodes(self._prices)
        self.replacer = Replacer(self._prices, dry_run=dry_run)
        self._replaced: frozenset[str] = frozenset()

    def begin_pass(
        self, planner: Planner, seen: NodeStates, config: Config, autoscaler: ScalingOptions, now: float
    ) -> None:
        settings, active = config.consolidation, config.steering and config.guard
        self._wasteful.nodes, self._replaced = {}, frozenset()
        if active and (settings.taint or settings.replace):
            planner.offer_to(self._prices)
        if active and settings.taint:
            self._wasteful.update(planner, seen)
        if active and settings.replace:
            self._replaced = self.replacer.update(seen, autoscaler, now)
        else:
            self.replacer.current = None

    def plan(self, planner: Planner, now: float, pods: Sequence[Pod]) -> tuple[Plan, frozenset[str]]:
        """Returns the plan for waiting pods, and the nodes that it keeps them off."""
        tainted = {name for name in self._wasteful.nodes if has_idle_taint(planner.node(name).info.node)}
        tainted |= self._replaced
        if not (tainted and pods) or has_waited_long(pods, planner, now):
            return planner.plan(pods), frozenset()
        plan, shunned = self._wasteful.plan(planner, pods, tainted - self._replaced, self._replaced)
        if self._replaced and plan.unplaceable:
            anywhere = planner.plan(pods)
            if len(anywhere.unplaceable) < len(plan.unplaceable):
                return anywhere, frozenset()
        return plan, shunned

    def reserve(
        self,
        planner: Planner,
        seen: NodeStates,
        steering: Steering,
        unanswered: Collection[str],
        config: Config,
        autoscaler: ScalingOptions,
        now: float,
    ) -> tuple[Steering, Reserved]:
        """Returns steering with the floors of headroom or a replacement, and what the guard keeps for them.

        Waiting pods buy first, then headroom, then a replacement, each once those before it need no node.
        """
        if _needed_by_pods(planner, seen, steering, self._replaced):
            self.replacer.undo("a waiting pod needs its room", autoscaler, now)
        replaced = self.replacer.current.nodes if self.replacer.current else frozenset()
        spare = headroom_pods(config.headroom) if config.steering else ()
        if planner.is_at_total_limit() and any(
            pod.key in steering.plan.unplaceable and planner.usable_pools(pod) for pod in steering.pods
        ):
            spare = ()
        closed = self._no_room_for_drains(planner, now) if config.consolidation.replace else frozenset()
        if not (spare or replaced):
            return steering, Reserved(closed=closed)
        pods = [pod for pod in steering.pods if pod.key in steering.plan.placements]
        avoided, may_buy = self._wasteful.nodes.keys() - replaced, not steering.served
        # A pod that is left to the autoscaler must not get a node by this door.
        pods = [p for p in pods if not may_buy or steering.plan.placements[p.key].room is not Room.NEW]
        keep: dict[str, str] = {}
        awaited: set[str] = set()
        plan = None
        if spare:
            pods += spare
            plan, _ = self._wasteful.plan(planner, pods, avoided, replaced)
            _count_on(plan, spare, FOR_HEADROOM, keep, awaited)
            wanted = {
                key: count
                for key, count in plan.scale_up.items()
                if key not in unanswered and not _leaves_a_node_empty(plan, planner, seen.pools[key])
            }
            if may_buy and wanted:
                steering = _with_floors(steering, seen, wanted, unanswered, "headroom needs")
                may_buy = False
        if replaced:
            moving = [pod for name in sorted(replaced) for pod in planner.node(name).movable]
            # The nodes that came for it look wasteful while they are empty.
            avoided = {name for name in avoided if has_idle_taint(planner.node(name).info.node)}
            with_them, _ = self._wasteful.plan(planner, [*pods, *moving], avoided, replaced)
            adding = self.replacer.follow(with_them, moving, seen, autoscaler, now) if may_buy else {}
            steering = _with_floors(steering, seen, adding, unanswered, "a replacement needs")
            if self.replacer.current:
                _count_on(with_them, moving, FOR_REPLACEMENT, keep, awaited)
            else:
                replaced = frozenset()
        return steering, Reserved(keep, frozenset(awaited), replaced, plan, spare, closed.difference(keep))

    def _no_room_for_drains(self, planner: Planner, now: float) -> frozenset[str]:
        """Pods that are drained onto a wasteful node keep it alive, and are evicted again to replace it."""
        context, current = planner.drain_context(now), self.replacer.current
        return frozenset(
            live.info.node.name
            for live in map(planner.node, self._wasteful.nodes)
            # The nodes that came for a replacement look wasteful while they are empty.
            if not (current and live.info.node.created_at >= current.since)
            and can_be_replaced(live, planner, context)
        )

    def finish_pass(
        self,
        planner: Planner,
        seen: NodeStates,
        steering: Steering,
        reserved: Reserved,
        keep: Mapping[str, str],
        config: Config,
        autoscaler: ScalingOptions,
        now: float,
    ) -> tuple[frozenset[str], dict[str, int]]:
        """Returns the nodes to taint, and those being replaced, each with the time at which that began."""
        planned = {each.node for each in steering.plan.placements.values() if each.room is Room.EXISTING}
        counted_on = planned | reserved.keep.keys() | planner.drained_to
        tainted = self._wasteful.nodes.keys() - counted_on - seen.settling
        tainted -= _needed_by_pods(planner, seen, steering, tainted)
        quiet = not any(intent.add or intent.open for intent in steering.intents.values())
        if config.consolidation.replace and config.steering and config.guard and quiet:
            self.replacer.search(
                planner, seen, keep, counted_on, tainted, config.consolidation, autoscaler, now
            )
        current = self.replacer.current
        replaced = dict.fromkeys(current.nodes, current.since) if current else {}
        return frozenset(tainted | replaced.keys()), replaced


@lru_cache(maxsize=4)
def headroom_pods(headroom: tuple[Headroom, ...]) -> tuple[Pod, ...]:
    """Returns the pods that stand for the room to keep free. They are planned after every real pod."""
    pods: list[Pod] = []
    for each in headroom:
        spec = PodSpec(
            (Container(requests=each.resources, limits=each.resources),),
            node_selector=each.node_selector,
            tolerations=each.tolerations,
            priority=_BELOW_ANY_PRIORITY,
        )
        # No real pod has an empty namespace.
        pods += [Pod("", f"headroom-{len(pods) + at}", spec, admitted=False) for at in range(each.pods)]
    return tuple(pods)


def _needed_by_pods(
    planner: Planner, seen: NodeStates, steering: Steering, nodes: Collection[str]
) -> set[str]:
    """Returns which of the nodes must take pods: for a pod that steering has no other sure place for."""
    if not nodes:
        return set()
    placements = steering.plan.placements
    unserved = planner.one_of_each_class(
        pod
        for pod in seen.cluster.unbound
        if pod.unschedulable and (pod.key not in placements or pod.key in steering.reasons)
    )
    planned = {each.node for each in placements.values() if each.room is Room.EXISTING}
    # A taint hides room from the autoscaler, which keeps its pool from failing open.
    opened = {key for key, intent in steering.intents.items() if intent.open}
    return {
        name
        for name in nodes
        if name in planned
        or planner.node(name).pool in opened
        or any(planner.fits(p, name) for p in unserved)
    }


def _leaves_a_node_empty(plan: Plan, planner: Planner, pool: PoolNodes) -> bool:
    """If so, the pool's nodes are not what its template says, and a further one would be no better."""
    used = {node.name for node in plan.nodes}
    return any(n.name not in used and not planner.node(n.name).movable for n in pool.nodes[Phase.USABLE])


def _count_on(plan: Plan, pods: Sequence[Pod], reason: str, keep: dict[str, str], awaited: set[str]) -> None:
    for placement in filter(None, (plan.placements.get(pod.key) for pod in pods)):
        if placement.room is Room.EXISTING:
            keep.setdefault(placement.node, reason)
        elif placement.room is Room.COMING and placement.pool:
            awaited.add(placement.pool)


def _with_floors(
    steering: Steering, seen: NodeStates, adding: Mapping[str, int], unanswered: Collection[str], why: str
) -> Steering:
    intents = dict(steering.intents)
    for key, count in adding.items():
        if key not in unanswered and not (key in intents and intents[key].open):
            intents[key] = PoolIntent(seen.pools[key].state.target, count, needed_by=why)
    return replace(steering, intents=intents)
