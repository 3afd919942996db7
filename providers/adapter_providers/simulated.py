"""A pool that lives in memory, for trying the adapter with no account."""

import itertools
from collections.abc import Callable

from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.model.group import GroupState, Instance, InstanceState
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.ports import Backend


class SimulatedBackend(Backend):
    """A back end in memory. It never refuses a machine, deletes one at once, and reuses no id.

    It starts at the pool's minimum, with machines that run at once. Given `launched`, it starts empty and
    reports each new machine, which is then being created until `boot`.
    """

    def __init__(
        self,
        pool: Pool,
        launched: Callable[[str], None] | None = None,
        deleted: Callable[[str], None] = lambda _: None,
    ) -> None:
        # A machine that joins a simulated cluster gives its id to its node, as the name.
        prefix = f"{pool.id}-" if launched else f"simulated://{pool.id}/"
        self._new_ids = (f"{prefix}{number}" for number in itertools.count(1))
        self._launched, self._deleted = launched or self.boot, deleted
        self._machines: dict[str, Instance] = {}
        self.set_target(0 if launched else pool.spec.min_size)

    def read(self) -> GroupState:
        return GroupState(len(self._machines), tuple(self._machines.values()))

    def set_target(self, size: int) -> None:
        missing = size - len(self._machines)
        if missing < 0:
            raise RefusedError(f"a size of {size} would remove some of its {len(self._machines)} machines")
        for key in itertools.islice(self._new_ids, missing):
            self._machines[key] = Instance(key, InstanceState.CREATING)
            self._launched(key)

    def delete(self, instance_id: str) -> None:
        if self._machines.pop(instance_id, None):
            self._deleted(instance_id)

    def boot(self, instance_id: str) -> None:
        self._machines[instance_id] = Instance(instance_id)
