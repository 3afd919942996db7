"""A MachineDeployment with fake controllers: in memory, or on a real kube-apiserver."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from adapter_providers.cluster_api.backend import MachineDeploymentBackend
from autoscaler_adapter.model.pool import BackendSpec
from tests.contract import harness
from tests.contract.harness import FaultyCalls, World, contract_pool
from tests.support.cluster_api import MAX_SIZE, MIN_SIZE, Controllers, MemoryServer, installed
from tests.support.control_plane import running_control_plane


class ClusterApiWorld(World):
    def __init__(self, size, controllers):
        super().__init__()
        self.controllers = controllers
        controllers.add_deployment(
            "gpu", size, {MIN_SIZE: str(harness.MIN_SIZE), MAX_SIZE: str(harness.MAX_SIZE)}
        )
        controllers.add_deployment("other", 1)
        self.pool = contract_pool(BackendSpec("cluster-api", namespace=controllers.namespace))
        (self.foreign_id,) = controllers.provider_ids("other")

    def backend(self):
        client = FaultyCalls(self.controllers.client, self.faults)
        # With a second pool in the namespace, reads come from the shared listing.
        other = replace(self.pool, backend=replace(self.pool.backend, name="other"))
        self.neighbour = MachineDeploymentBackend(other, client, self.clock)
        return MachineDeploymentBackend(self.pool, client, self.clock)

    def settle(self):
        self.controllers.sold_out = self.sold_out
        self.controllers.settle("gpu")

    def target(self):
        return self.controllers.replicas("gpu")

    def machines(self):
        return self.controllers.provider_ids("gpu")

    def foreign_is_intact(self):
        self.controllers.settle("other")
        return self.controllers.provider_ids("other") == {self.foreign_id} and not self.controllers.marked(
            "other"
        )


def in_memory(size):
    return ClusterApiWorld(size, Controllers(MemoryServer()))


@cache
def _management_cluster(session):
    """One for a test process: installing CRDs takes seconds."""
    stack = ExitStack()
    session.addfinalizer(stack.close)
    plane = stack.enter_context(running_control_plane(Path(stack.enter_context(TemporaryDirectory()))))
    return stack.enter_context(installed(plane, "v1beta2"))


@contextmanager
def over_the_wire(size, request):
    controllers = _management_cluster(request.session)
    try:
        yield ClusterApiWorld(size, controllers)
    finally:
        controllers.clear()
