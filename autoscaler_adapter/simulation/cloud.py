"""A model of the cloud: a machine is never refused, and is gone as soon as it is deleted."""

from collections.abc import Callable
from itertools import count

from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.model.group import GroupState, Instance, InstanceState
from autoscaler_adapter.ports import Backend


class MachineGroup(Backend):
    """One pool's Backend. It reports each launch and deletion by the machine's name."""

    def __init__(self, pool_id: str, launched: Callable[[str], None], deleted: Callable[[str], None]) -> None:
        self._names = (f"{pool_id}-{number}" for number in count(1))
        self._launched, self._deleted = launched, deleted
        self._machines: dict[str, Instance] = {}

    def read(self) -> GroupState:
        return GroupState(len(self._machines), tuple(self._machines.values()))

    def set_target(self, size: int) -> None:
        if size < len(self._machines):
            raise RefusedError(f"a size of {size} would remove some of its {len(self._machines)} machines")
        while len(self._machines) < size:
            name = next(self._names)
            self._machines[name] = Instance(name, InstanceState.CREATING)
            self._launched(name)

    def delete(self, instance_id: str) -> None:
        if self._machines.pop(instance_id, None):
            self._deleted(instance_id)

    def boot(self, name: str) -> None:
        self._machines[name] = Instance(name)
