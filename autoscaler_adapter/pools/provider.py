"""What the autoscaler's calls mean, apart from how they travel."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping
from typing import Protocol

from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.model.config import Config
from autoscaler_adapter.model.group import Instance
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.pools.manager import PoolManager
from autoscaler_adapter.pools.node_group import NodeGroup
from autoscaler_adapter.pools.state import Bounds, DeletionCheck, LoopReport, NodeGroupView, PoolState
from autoscaler_adapter.pools.target_size import Operation

log = logging.getLogger(__name__)


class BoundsSource(Protocol):
    """Whatever watches the cluster."""

    def prepare(self, report: LoopReport | None) -> None:
        """A loop of the autoscaler begins, or with None, serving does. Returns within a second."""

    def bounds(self, states: Mapping[str, PoolState]) -> Mapping[str, Bounds]:
        """This loop's bounds, for the pools where they differ from the user's."""

    def node_ids(self) -> frozenset[str] | None:
        """The names and provider ids of the cluster's nodes. None while it cannot tell."""

    def foreign_nodes(self) -> int:
        """How many of the cluster's nodes belong to no pool."""

    def deletion_check(self, machine: Instance) -> DeletionCheck | None:
        """For a removal that is being asked for now."""


class Provider:
    """Bounds change only at `refresh`: the autoscaler keeps them for a whole loop."""

    def __init__(self, manager: PoolManager, *, dry_run: bool = False) -> None:
        self.config = Config()
        self.bounds_source: BoundsSource | None = None
        self.refreshed_at = time.monotonic()
        self._manager = manager
        self._dry_run = dry_run
        self._lock = threading.Lock()
        self._views: Mapping[str, NodeGroupView] = {}
        self._lowered: dict[str, int] = {}

    def refresh(self, report: LoopReport | None) -> None:
        """`report` is None for the bounds that stand before the autoscaler's first loop."""
        self.refreshed_at = time.monotonic()
        self._manager.read_soon()
        if report:
            self._learn(report)
        advice: Mapping[str, Bounds] = {}
        if bounds_source := self.bounds_source:
            bounds_source.prepare(report)
        with self._lock:
            states = self._manager.states()
            if bounds_source:
                advice = bounds_source.bounds(states)
            room = self._room(states)
            self._views = {
                key: NodeGroupView(state, self._allowed(state, advice.get(key), room))
                for key, state in states.items()
            }
            self._lowered = {}

    def views(self) -> Mapping[str, NodeGroupView]:
        """With sizes and machines as they are now."""
        with self._lock:
            current = {key: self._current(state) for key, state in self._manager.states().items()}
            if current != self._views:
                self._views = current
            return self._views

    def pools(self) -> list[Pool]:
        return [group.pool for group in self._manager.pools()]

    def increase(self, pool_id: str, delta: int) -> None:
        def change(group: NodeGroup) -> list[Operation]:
            states = self._manager.states()
            wanted = delta - self._undoes_removal(states.get(pool_id), delta)
            if delta > 0 >= wanted:
                return []
            if (room := self._room(states)) is not None and wanted > room:
                raise RefusedError(f"adding {wanted} would pass maxNodesTotal; there is room for {room}")
            return group.increase(wanted)

        self._change(pool_id, f"add {delta}", change)

    def decrease(self, pool_id: str, delta: int) -> None:
        # Even a dry run must not refuse this one: the autoscaler would stop its loop for every pool.
        if self._dry_run:
            log.info("dry run: pool %s: would lower the target by up to %d", pool_id, -delta)
        else:
            self._change(pool_id, "lower the target", lambda group: group.decrease(delta))

    def delete(self, pool_id: str, instance_ids: Collection[str], unregistered: bool) -> None:
        deletion_check = self.bounds_source.deletion_check if self.bounds_source else None
        self._change(
            pool_id,
            f"remove {', '.join(instance_ids)}",
            lambda group: group.delete(
                instance_ids, unregistered=unregistered, deletion_check=deletion_check
            ),
        )

    def _change(self, pool_id: str, action: str, change: Callable[[NodeGroup], list[Operation]]) -> None:
        group = self._manager.pool(pool_id)
        if self._dry_run:
            log.info("dry run: pool %s: would %s", pool_id, action)
            raise RefusedError("the adapter runs with --dry-run, and changes nothing")
        with self._lock:
            writes = change(group)
        self._manager.carry_out(pool_id, writes)

    def _current(self, state: PoolState) -> NodeGroupView:
        view = self._views.get(state.pool.id)
        if view is None:
            # Steering has not seen this pool yet.
            size = min(max(state.target, state.min_size), state.max_size)
            return NodeGroupView(
                state, Bounds(size, size) if self.bounds_source else self._allowed(state, None, None)
            )
        if (fall := view.state.target - state.target) > 0:
            self._lowered[state.pool.id] = self._lowered.get(state.pool.id, 0) + fall
        return view if view.state == state else NodeGroupView(state, view.bounds)

    def _undoes_removal(self, state: PoolState | None, delta: int) -> int:
        """The part of an increase that only refills a floor from before this loop's removals.

        The autoscaler deletes in the background, and would buy each such node straight back.
        """
        view = self._views.get(state.pool.id) if state else None
        if not state or not view or state.target + delta != view.bounds.min_size:
            return 0
        lowered = self._lowered.get(state.pool.id, 0) + max(0, view.state.target - state.target)
        return max(0, min(lowered, view.bounds.min_size - state.min_size))

    def _allowed(self, state: PoolState, advice: Bounds | None, room: int | None) -> Bounds:
        """Whatever the advice, bounds lie inside the user's."""
        advice = advice or Bounds(state.min_size, state.max_size)
        # The autoscaler drains before it deletes, so a dry run must keep it from trying.
        wanted_min = state.target if self._dry_run else advice.min_size
        wanted_max = state.max_size if self._dry_run else advice.max_size
        if room is not None:
            wanted_max = min(wanted_max, state.target + room)
        max_size = max(state.min_size, min(wanted_max, state.max_size))
        return Bounds(max(state.min_size, min(wanted_min, max_size)), max_size, advice.note)

    def _room(self, states: Mapping[str, PoolState]) -> int | None:
        if self.config.max_nodes_total is None:
            return None
        foreign = self.bounds_source.foreign_nodes() if self.bounds_source else 0
        return max(0, self.config.max_nodes_total - foreign - sum(each.target for each in states.values()))

    def _learn(self, report: LoopReport) -> None:
        known = self.bounds_source.node_ids() if self.bounds_source else None

        def has_node(instance: Instance) -> bool | None:
            # Either witness saves a machine: the two may not even be looking at the same cluster.
            seen = None if known is None else instance.id in known or instance.node_name in known
            if seen or instance.id in report.nodes:
                return True
            return False if instance.id in report.unregistered else seen

        for group in self._manager.pools():
            if report.defaults and report.defaults.provision_seconds:
                group.default_provision_seconds = report.defaults.provision_seconds
            group.note_nodes(has_node)
