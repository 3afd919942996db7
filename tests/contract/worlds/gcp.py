"""A zonal managed instance group."""

from contextlib import contextmanager

from adapter_providers.gcp.api import Api
from adapter_providers.gcp.backend import InstanceGroupBackend
from autoscaler_adapter.model.pool import Account, BackendSpec
from tests.contract.harness import FaultyCalls, World, contract_pool
from tests.support.fake_gcp import FakeCompute, provider_id, zonal
from tests.support.gcp_server import serving_compute

OTHER = zonal("other")


class GcpWorld(World):
    pool = contract_pool(BackendSpec("gcp-instance-group", "gpu"))
    ref = zonal("gpu")

    def __init__(self, size):
        super().__init__()
        self._compute = FakeCompute()
        self._compute.add_group(self.ref, size)
        self._compute.add_group(OTHER, 1)
        self._api = FaultyCalls(self._compute, self.faults)
        self.foreign_id = provider_id(self._compute.members(OTHER)[0])

    @classmethod
    @contextmanager
    def served(cls, size, request):
        world = cls(size)
        world._api = Api(Account("gcp"))
        with serving_compute(world._compute, world.faults, request.getfixturevalue("monkeypatch")):
            yield world

    def backend(self):
        # With a second pool in the project, reads come from the shared listing.
        self.neighbour = InstanceGroupBackend(self._api, OTHER, self.clock)
        return InstanceGroupBackend(self._api, self.ref, self.clock)

    def settle(self):
        self._compute.settle(self.ref, self.sold_out)

    def target(self):
        return self._compute.group(self.ref)["targetSize"]

    def machines(self):
        return {provider_id(each) for each in self._compute.staying(self.ref) if "instanceStatus" in each}

    def foreign_is_intact(self):
        return self._compute.group(OTHER)["targetSize"] == len(self._compute.staying(OTHER)) == 1


in_memory, over_the_wire = GcpWorld, GcpWorld.served
