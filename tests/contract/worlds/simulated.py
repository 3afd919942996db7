"""The simulated back end is its own cloud, so faults meet its calls directly."""

from adapter_providers.simulated import SimulatedBackend
from autoscaler_adapter.model.pool import BackendSpec
from tests.contract.harness import FaultyCalls, World, contract_pool
from tests.support.builders import a_pool


class SimulatedWorld(World):
    can_sell_out = False

    def __init__(self, size):
        super().__init__()
        self.pool = contract_pool(BackendSpec("simulated"))
        self._group = SimulatedBackend(self.pool)
        self._group.set_target(size)
        self._other = SimulatedBackend(a_pool("other", cards=0, min_size=1))
        self.foreign_id = self._other.read().instances[0].id

    def backend(self):
        return FaultyCalls(self._group, self.faults)

    def settle(self):
        pass

    def target(self):
        return self._group.read().target

    def machines(self):
        return {instance.id for instance in self._group.read().instances}

    def foreign_is_intact(self):
        return self._other.read().target == 1


in_memory = SimulatedWorld
