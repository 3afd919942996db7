"""The decision core: from the cluster, the pools and the time, to bounds and node patches."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any

from autoscaler_adapter.decide.autoscaler_flags import autoscaler_flags, with_autoscaler_limits
from autoscaler_adapter.decide.bounds import BoundsPolicy
from autoscaler_adapter.decide.consolidation import Consolidator
from autoscaler_adapter.decide.decision import Decision, Settings
from autoscaler_adapter.decide.desired_nodes import DesiredNodes
from autoscaler_adapter.decide.node_states import NodeStates, NodeStateTracker, Phase, PoolNodes
from autoscaler_adapter.decide.observed_templates import ObservedTemplates
from autoscaler_adapter.decide.patches import Patch, has_idle_taint
from autoscaler_adapter.decide.scale_down import Guard, Marks, Review, idle_nodes
from autoscaler_adapter.decide.steering import SteeringPolicy
from autoscaler_adapter.model.cluster import Cluster, Node
from autoscaler_adapter.model.names import GPU
from autoscaler_adapter.planner.pending import waiting_pods
from autoscaler_adapter.planner.planner import Planner
from autoscaler_adapter.planner.snapshot import Snapshot
from autoscaler_adapter.pools.state import Bounds, LoopReport, States
from autoscaler_adapter.sharing.dra.lookup import DeviceLookup
from autoscaler_adapter.sharing.modes import sharing_for

NO_CARDS = "a node joined, but never became ready with its cards registered"


OLDEST_DECISION_SECONDS = 60.0


class DecisionCore:
    """Everything that the adapter decides about a live cluster, from the states and times that it is given.

    In each loop of the autoscaler, call `begin_loop`, then `apply_changes`, `decide` and `adopt`, then
    `bounds`. `decide` and `patches` may also run between loops, and beside the other calls, which must
    come one at a time.
    """

    def __init__(self, settings: Settings = Settings(), *, dry_run: bool = False) -> None:
        self.settings = settings
        """Only `apply_changes` replaces it."""
        self._changes: SimpleQueue[Mapping[str, Any]] = SimpleQueue()
        self.decision: Decision | None = None
        self.steering = SteeringPolicy(dry_run=dry_run)
        self.bounds_policy = BoundsPolicy(dry_run=dry_run)
        self.desired_nodes = DesiredNodes()
        self._devices, self._tracker = DeviceLookup(), NodeStateTracker()
        self.hashes = self._tracker.hashes
        self.templates = ObservedTemplates()
        self._snapshot, self._guard = Snapshot(), Guard()
        self._consolidator = Consolidator(dry_run=dry_run)
        self._known_broken: Mapping[str, str] = {}

    def begin_loop(self, report: LoopReport, states: States, now: float) -> None:
        """Takes in what the autoscaler did and showed in the loop that has just ended."""
        self.bounds_policy.begin_loop(states, now, report.marks_shown)
        if report.defaults:
            self.change_settings(autoscaler=report.defaults)

    def change_settings(self, **fields: Any) -> None:
        """Hands new values for fields of `settings` to the planning thread. Any thread may call it."""
        self._changes.put(fields)

    def apply_changes(self) -> None:
        """Takes in the changes that were handed over, in order. Only the planning thread calls it."""
        while not self._changes.empty():
            self.settings = replace(self.settings, **self._changes.get())

    def decide(self, cluster: Cluster, states: States, now: float) -> Decision:
        """Returns which pools should grow and which nodes must stay. It takes effect with `adopt`."""
        settings = self.settings
        config = with_autoscaler_limits(settings.config, cluster)
        cluster, flags = self._devices.apply(cluster), autoscaler_flags(cluster, config)
        nodes = self._tracker.update(cluster, states, now, config.device_plugin_timeout_seconds, flags)
        for pool in nodes.pools.values():
            pool.pool = self.templates.apply(pool.pool, pool.nodes[Phase.USABLE], nodes.settling, now)
        failed = self._newly_failed_pools(nodes)
        supplies = {k: pool.supply(NO_CARDS if k in failed else None) for k, pool in nodes.pools.items()}
        planner = Planner(
            nodes.cluster,
            list(supplies.values()),
            sharing=settings.sharing,
            max_nodes_total=config.max_nodes_total,
            cache=self._snapshot,
            flags=flags,
        )
        waiting = waiting_pods(nodes.cluster, config, now)
        unanswered = self.bounds_policy.unanswered()
        consolidator, autoscaler = self._consolidator, settings.autoscaler
        consolidator.begin_pass(planner, nodes, config, autoscaler, now)
        plan_for = partial(consolidator.plan, planner, now)
        steering = self.steering.steer(planner, nodes, supplies, waiting, unanswered, now, plan_for)
        steering, reserved = consolidator.reserve(
            planner, nodes, steering, unanswered, config, autoscaler, now
        )
        keep = (
            self._guard.nodes_to_keep(
                planner, nodes, steering, reserved, autoscaler, config.consolidation, now
            )
            if config.guard
            else {}
        )
        taints = config.guard and config.steering
        idle = idle_nodes(planner, nodes, steering, waiting, keep) if taints else frozenset()
        tainted, replaced = consolidator.finish_pass(
            planner, nodes, steering, reserved, keep, config, autoscaler, now
        )
        cordon = frozenset(_showing_no_gpu(nodes) if config.steering else ())
        gpu_pools = {key: pool for key, pool in nodes.pools.items() if pool.pool.gpus}
        hiding = frozenset(key for key, pool in gpu_pools.items() if _hides_room(pool))
        usage = {
            key: [usage for node in pool.nodes[Phase.USABLE] if (usage := planner.usage(node.name))]
            for key, pool in gpu_pools.items()
        }
        return Decision(
            now,
            nodes,
            steering,
            Marks(keep, idle | tainted, cordon, replaced),
            hiding,
            failed,
            usage,
            consolidator.replacer.events,
            self._snapshot.nodes,
            self._guard.review if config.guard else Review(),
            config,
        )

    def adopt(self, decision: Decision) -> None:
        """Makes the decision the one that bounds and patches follow."""
        self.bounds_policy.observe(decision, self.settings)
        self.decision = decision

    def recent_decision(self, now: float) -> Decision | None:
        """Returns the adopted decision, unless it is too old to act on."""
        decision = self.decision
        return decision if decision and now - decision.at < OLDEST_DECISION_SECONDS else None

    def bounds(self, states: States, now: float, stale: str | None) -> dict[str, Bounds]:
        """Returns each pool's minSize and maxSize for this loop. `stale` says why the cache is behind."""
        decision = None if stale else self.recent_decision(now)
        return self.bounds_policy.steered(decision, stale, states, self.settings, self.room(states), now)

    def own_bounds(self, states: States) -> dict[str, Bounds]:
        """Returns the bounds for an adapter that has no cluster connection."""
        room = self.room(states)
        return {key: self.bounds_policy.clamped(state, None, room) for key, state in states.items()}

    def room(self, states: States) -> int | None:
        """Returns how many more nodes maxNodesTotal allows, or None if it is not set."""
        decision = self.decision
        seen = decision.config.max_nodes_total if decision else None
        limit = self.settings.config.max_nodes_total or seen
        if limit is None:
            return None
        foreign = decision.node_states.foreign_nodes if decision else 0
        return max(0, limit - foreign - sum(state.target for state in states.values()))

    def patches(self, cluster: Cluster, states: States, now: float) -> list[tuple[Node, Patch]]:
        """Returns the next patch for each node that does not show what it should."""
        marks = decision.marks if (decision := self.recent_decision(now)) else None
        return list(self.desired_nodes.patches(cluster, states, marks, self.settings, now))

    def _newly_failed_pools(self, states: NodeStates) -> frozenset[str]:
        broken = [(key, node) for key, pool in states.pools.items() for node in pool.nodes[Phase.BROKEN]]
        known, self._known_broken = self._known_broken, {node.name: key for key, node in broken}
        # A dead node that an earlier run cordoned says nothing new about its pool.
        return frozenset(key for key, n in broken if n.name not in known and (n.ready or not n.cordoned))


def _showing_no_gpu(node_states: NodeStates) -> Iterator[str]:
    """Yields the broken nodes to cordon. One that shows other GPUs than expected may mean Config is wrong."""
    for pool in node_states.pools.values():
        names = sharing_for(pool.pool.sharing).resource_names | {GPU}
        yield from (n.name for n in pool.nodes[Phase.BROKEN] if not any(map(n.allocatable.get, names)))


def _hides_room(pool: PoolNodes) -> bool:
    """Returns whether the pool has a Ready node whose room the autoscaler cannot count on yet."""
    booting, usable = pool.nodes[Phase.BOOTING], pool.nodes[Phase.USABLE]
    return any(node.ready for node in booting) or any(map(has_idle_taint, usable))
