"""A pool that lives in memory, for trying the adapter with no account."""

import itertools

from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.model.group import GroupState, Instance
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.ports import Backend


class SimulatedBackend(Backend):
    """A back end in memory. It starts at the pool's minimum, adds machines at once, and reuses no id."""

    def __init__(self, pool: Pool) -> None:
        self._new_ids = (f"simulated://{pool.id}/{number}" for number in itertools.count(1))
        self._machines: dict[str, Instance] = {}
        self.set_target(pool.spec.min_size)

    def read(self) -> GroupState:
        return GroupState(len(self._machines), tuple(self._machines.values()))

    def set_target(self, size: int) -> None:
        missing = size - len(self._machines)
        if missing < 0:
            raise RefusedError(f"a size of {size} would remove some of its {len(self._machines)} machines")
        self._machines |= {key: Instance(key) for key in itertools.islice(self._new_ids, missing)}

    def delete(self, instance_id: str) -> None:
        self._machines.pop(instance_id, None)
