"""A Uniform scale set, which lists a new machine at once, and lowers its capacity as a deletion begins."""

from contextlib import contextmanager

from adapter_providers.azure.api import Api
from adapter_providers.azure.backend import ScaleSetBackend
from adapter_providers.azure.settings import Settings
from autoscaler_adapter.model.pool import BackendSpec
from tests.contract.harness import FaultyCalls, World, contract_pool
from tests.support.azure_server import serving_azure
from tests.support.fake_azure import GROUP, SUBSCRIPTION, FakeAzure, ref


class AzureWorld(World):
    pool = contract_pool(BackendSpec("azure-scale-set", "gpu", resource_group=GROUP))
    flexible = False
    sequences = 200

    def __init__(self, size):
        super().__init__()
        self._azure = FakeAzure(self.clock)
        self._set = self._azure.add("gpu", size, flexible=self.flexible)
        self._other = self._azure.add("other", 1, flexible=self.flexible)
        self._api = FaultyCalls(self._azure, self.faults)
        self.foreign_id = self._other.provider_id(*self._other.machines)

    @classmethod
    @contextmanager
    def served(cls, size, request):
        world = cls(size)
        world._api = Api(Settings(SUBSCRIPTION), world.clock)
        with serving_azure(world._azure, world.faults, request.getfixturevalue("monkeypatch")):
            yield world

    def backend(self):
        # With a second pool in the resource group, reads come from the shared listing.
        self.neighbour = ScaleSetBackend(self._api, ref("other"), self.clock)
        return ScaleSetBackend(self._api, ref("gpu"), self.clock)

    def settle(self):
        assert not self._azure.throttled, "it went past a rate limit"
        self._azure.settle("gpu", self.sold_out)

    def target(self):
        return self._azure.target("gpu")

    def machines(self):
        with self._azure.lock:
            machines = self._set.machines.items()
            return {self._set.provider_id(key) for key, each in machines if each.state == "Succeeded"}

    def foreign_is_intact(self):
        return self._other.capacity == len(self._other.staying()) == 1


in_memory, over_the_wire = AzureWorld, AzureWorld.served
