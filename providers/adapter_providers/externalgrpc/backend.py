"""Resizes an upstream node group. The protocol takes deltas, so no write rests on a size that is in doubt."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from google.protobuf.message import Message

from adapter_providers.externalgrpc.api import Api, Group, connect
from adapter_providers.externalgrpc.connection import ProviderError, Upstream
from adapter_providers.externalgrpc.nodes import Nodes, unregistered
from adapter_providers.groups.accounts import shared
from adapter_providers.groups.listing import Reader
from autoscaler_adapter._proto import externalgrpc_pb2 as wire
from autoscaler_adapter.errors import AdapterError, RefusedError, TransientError
from autoscaler_adapter.model.group import GroupState, InstanceState
from autoscaler_adapter.model.pool import Pool

if TYPE_CHECKING:
    from autoscaler_adapter.kube.client import KubeClient

CACHE_SECONDS = 90.0
"""How long a provider's reads may hide a call that has ended. AWS's and Hetzner's cache for a minute."""
UNANSWERED_SECONDS = 360.0
"""The same for a call with no answer. The wrapper ignores deadlines, and Hetzner's waits 5 minutes."""
_DELETING_SECONDS = 3600.0


class NodeGroupBackend:
    """The `Backend` of one upstream node group."""

    def __init__(self, api: Api, group_id: str, nodes: Nodes) -> None:
        self._nodes = nodes
        self._connection, self._clock, self._id = api.connection, api.clock, group_id
        self._reader = Reader(api.listing, group_id)
        self._expected = 0
        """The size if every write took effect. Until a read shows it, or `_doubt_ends`, resizes wait."""
        self._doubt_ends = self._growth_shows = -math.inf
        self._deleting_until: dict[str, float] = {}
        """Machines that are still listed. AWS's provider gives them no state while they terminate."""
        self._delete_again_at: dict[str, float] = {}

    def read(self) -> GroupState:
        return self._take_in(self._reader.read()).state

    def read_fresh(self) -> GroupState:
        return self._take_in(self._reader.read_fresh()).state

    def set_target(self, size: int) -> None:
        group = self._take_in(self._reader.read_fresh())
        if self._clock() < self._doubt_ends:
            raise TransientError(
                "its provider does not show the last change yet, which may still take effect"
            )
        state = group.state
        delta = size - state.target
        change = wire.SizeChange(id=self._id, delta=delta)
        if delta > 0:
            try:
                self._resize("NodeGroupIncreaseSize", change, state.target, delta)
            finally:
                self._growth_shows = self._clock() + CACHE_SECONDS
        elif delta < 0:
            if size < (machines := len(_staying(state))):
                raise RefusedError(f"a size of {size} would remove one of its {machines} machines")
            if len(group.placeholders) >= -delta:
                # A provider counts its placeholders as machines, and refuses a decrease below them.
                deletion = wire.Deletion(id=self._id, nodes=map(unregistered, group.placeholders[delta:]))
                self._resize("NodeGroupDeleteNodes", deletion, state.target, delta)
            elif self._clock() < self._growth_shows:
                raise TransientError("its provider may not list the machines of the last growth yet")
            else:
                self._resize("NodeGroupDecreaseTargetSize", change, state.target, delta)

    def delete(self, instance_id: str) -> None:
        state = self.read_fresh()
        if instance_id not in _staying(state):
            return
        if instance_id in self._delete_again_at:
            raise TransientError(f"the last try at removing {instance_id} may still take effect")
        if state.target <= (state.min_size or 0):
            raise RefusedError(f"its provider keeps it at a minimum of {state.min_size}")
        deletion = wire.Deletion(id=self._id, nodes=[self._nodes.of(instance_id)])
        try:
            self._write("NodeGroupDeleteNodes", deletion, state.target, -1)
        except TransientError as error:
            self._delete_again_at[instance_id] = self._clock() + _seconds_to_show(error)
            raise
        self._deleting_until[instance_id] = self._clock() + _DELETING_SECONDS

    def _resize(self, method: str, request: Message, target: int, delta: int) -> None:
        try:
            self._write(method, request, target, delta)
        except ProviderError as error:
            # As under the autoscaler itself, the pool backs off and another is tried.
            if self.read_fresh().target != target + delta:
                raise RefusedError(str(error)) from error

    def _write(self, method: str, request: Message, target: int, delta: int) -> None:
        expected = (self._expected if self._clock() < self._doubt_ends else target) + delta
        try:
            with self._reader.writing():
                self._connection.call(method, request, wire.Nothing)
        except TransientError as error:
            self._expect(expected, _seconds_to_show(error))
            raise
        self._expect(expected, CACHE_SECONDS)

    def _expect(self, size: int, seconds: float) -> None:
        self._expected, self._doubt_ends = size, max(self._doubt_ends, self._clock() + seconds)

    def _take_in(self, group: Group) -> Group:
        if group.state.target == self._expected:
            self._doubt_ends = -math.inf
        staying = _staying(group.state)
        self._delete_again_at = self._still_due(self._delete_again_at, staying)
        self._deleting_until = deleting = self._still_due(self._deleting_until, staying)
        instances = tuple(
            replace(each, state=InstanceState.DELETING, failure=None) if each.id in deleting else each
            for each in group.state.instances
        )
        return replace(group, state=replace(group.state, instances=instances))

    def _still_due(self, times: dict[str, float], listed: set[str]) -> dict[str, float]:
        return {key: at for key, at in times.items() if key in listed and self._clock() < at}


def for_pool(pool: Pool, client: "KubeClient | None") -> NodeGroupBackend:
    api = shared(connect, Upstream.of(pool.backend))
    return NodeGroupBackend(api, pool.backend.name or pool.spec.name, shared(Nodes, client))


def _staying(state: GroupState) -> set[str]:
    return {each.id for each in state.instances if each.state is not InstanceState.DELETING}


def _seconds_to_show(error: AdapterError) -> float:
    return CACHE_SECONDS if isinstance(error, ProviderError) else UNANSWERED_SECONDS
