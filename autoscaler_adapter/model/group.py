"""A pool's machines, as its back end sees them."""

from dataclasses import dataclass
from enum import Enum


class InstanceState(Enum):
    RUNNING = "running"
    CREATING = "creating"
    DELETING = "deleting"


@dataclass(frozen=True, slots=True)
class LaunchFailure:
    code: str
    """Never empty: the autoscaler drops an error that has no code."""
    message: str
    out_of_capacity: bool = False


@dataclass(frozen=True, slots=True)
class Instance:
    id: str
    """The Node's providerID, byte for byte: the autoscaler deletes a machine whose id matches no node."""
    state: InstanceState = InstanceState.RUNNING
    failure: LaunchFailure | None = None
    """Only while creating. The autoscaler deletes such a machine without a drain."""
    node_name: str = ""
    """Where the back end knows it, for nodes that join before they have a providerID."""


@dataclass(frozen=True, slots=True)
class GroupState:
    target: int
    """The machines wanted, not counting those being deleted."""
    instances: tuple[Instance, ...] = ()
    failure: LaunchFailure | None = None
    """Why the units of the target that have no machine get none. Only what followed the latest growth."""
    min_size: int | None = None
    """The group's own bounds, where it has any."""
    max_size: int | None = None
