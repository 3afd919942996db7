"""An upstream provider's node groups, read through one listing for all its pools."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from adapter_providers.externalgrpc.connection import (
    DEADLINE_SECONDS,
    Connection,
    ProviderError,
    UnimplementedError,
    Upstream,
)
from adapter_providers.groups.listing import Intervals, Listing
from autoscaler_adapter._proto import externalgrpc_pb2 as wire
from autoscaler_adapter.errors import NotFoundError, TransientError
from autoscaler_adapter.model.group import GroupState, Instance, InstanceState, LaunchFailure

INTERVALS = Intervals(at_rest=10.0, changing=5.0)
"""At rest, a provider is refreshed as often as the autoscaler would."""
# AWS's and OCI's stand-ins for machines that they could not launch. OKE lists those with no id.
_PLACEHOLDER = re.compile(r"$|aws:///[^/]*/i-placeholder-|instance_placeholder")
_STATES = {wire.Instances.CREATING: InstanceState.CREATING, wire.Instances.DELETING: InstanceState.DELETING}
_OUT_OF_RESOURCES = 1


@dataclass(frozen=True, slots=True)
class Group:
    """A node group as its provider reports it."""

    state: GroupState
    placeholders: tuple[str, ...] = ()
    """The provider's own. They stay out of `state`, as their ids come back and match no node."""

    def is_at_rest(self) -> bool:
        return [each.state for each in self.state.instances] == [InstanceState.RUNNING] * self.state.target


class Api:
    """The reads of one provider. Safe to use from any thread."""

    def __init__(self, connection: Connection, clock: Callable[[], float] = time.monotonic) -> None:
        self.connection = connection
        self.clock = clock
        self.listing = Listing[str, Group](self._list, self._read, Group.is_at_rest, INTERVALS, clock)
        self._refreshing = threading.Lock()

    def node_groups(self) -> Sequence[wire.Group]:
        """Refreshes the provider's cache, which nothing else does, and returns its node groups."""
        # Providers are written for one loop, and the wrapper takes no lock.
        if not self._refreshing.acquire(timeout=DEADLINE_SECONDS):
            raise TransientError(f"{self.connection.address} is still busy with an earlier Refresh")
        try:
            with suppress(UnimplementedError):
                self.connection.call("Refresh", wire.Nothing(), wire.Nothing)
            return self.connection.call("NodeGroups", wire.Nothing(), wire.Groups).groups
        finally:
            self._refreshing.release()

    def _list(self, ids: Sequence[str]) -> dict[str, Group]:
        groups = {}
        for listed in self.node_groups():
            if listed.id in ids:
                with suppress(ProviderError):
                    groups[listed.id] = self._group(listed)
        return groups

    def _read(self, group_id: str) -> Group:
        for listed in self.node_groups():
            if listed.id == group_id:
                return self._group(listed)
        raise NotFoundError(f"the provider at {self.connection.address} has no node group {group_id!r}")

    def _group(self, listed: wire.Group) -> Group:
        key = wire.GroupId(id=listed.id)
        target = max(0, self.connection.call("NodeGroupTargetSize", key, wire.TargetSize).target_size)
        instances = list(
            map(_instance, self.connection.call("NodeGroupNodes", key, wire.Instances).instances)
        )
        machines = tuple(each for each in instances if not _PLACEHOLDER.match(each.id))
        placeholders = [each for each in instances if _PLACEHOLDER.match(each.id)]
        failures = [each.failure for each in placeholders if each.failure]
        # Fewer failures than missing machines are from before the latest scale-up.
        missing = target - sum(each.state is not InstanceState.DELETING for each in machines)
        failure = failures[0] if 0 < missing <= len(failures) else None
        state = GroupState(target, machines, failure, listed.min_size, listed.max_size)
        return Group(state, tuple(each.id for each in placeholders if each.id))


def connect(upstream: Upstream) -> Api:
    return Api(Connection(upstream))


def _instance(listed: wire.Instances.Instance) -> Instance:
    """The wrapper sends an empty errorInfo for a sound machine, and no state if its provider has none."""
    state, error = _STATES.get(listed.status.state, InstanceState.RUNNING), listed.status.error
    if state is InstanceState.CREATING and error.code:
        failure = LaunchFailure(error.code, error.message, error.error_class == _OUT_OF_RESOURCES)
        return Instance(listed.id, state, failure)
    return Instance(listed.id, state)
