"""What the core asks of the outside, with the contract that each implementation keeps.

Implementations translate their SDK's exceptions into the tree in `errors`, and bound every call in time.
"""

from typing import Protocol

from autoscaler_adapter.model.group import GroupState
from autoscaler_adapter.model.machine import GpuModel, InstanceType
from autoscaler_adapter.model.pool import Discovery, PoolSpec


class Catalogue(Protocol):
    def instance_type(self, pool: PoolSpec) -> InstanceType | None:
        """The pool's type, or None where no source knows it. A cloud's failure is a notice, not an error.

        A type that takes its size from `machineSpec` (OCI Flex) is sized by it, and is None without it.
        The GPU count is the type's own: the caller applies overrides.
        """

    def gpu_model(self, name: str) -> GpuModel | None:
        """A card by its short name, its driver's name or a cloud's name for it. None if ambiguous."""


class Backend(Protocol):
    """One pool's machines. Calls come from one thread, one at a time, never from an RPC's.

    Building one does no I/O. A call raises TransientError where the same call should be made again
    (throttling, a time-out, a busy manager), and RefusedError where it should not.
    """

    def read(self) -> GroupState:
        """The group now. It may lag behind a write."""

    def set_target(self, size: int) -> None:
        """Return once the size is recorded, not once machines exist. Safe to repeat.

        Never removes a machine: a size below the machines that exist is a RefusedError.
        """

    def delete(self, instance_id: str) -> None:
        """Remove exactly this machine and lower the target by one.

        Safe to repeat, also after a time-out: a machine that is being deleted, or is not in this
        group, is left alone, and so is the target.
        """


class PoolSource(Protocol):
    def discover(self) -> Discovery:
        """The pools that exist now. One broken group is a note; AdapterError means no answer at all."""
