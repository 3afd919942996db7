"""A node group of an upstream externalgrpc provider."""

from contextlib import contextmanager

from grpc import StatusCode

from adapter_providers.externalgrpc.api import Api
from adapter_providers.externalgrpc.backend import NodeGroupBackend
from adapter_providers.externalgrpc.connection import Connection, Upstream
from adapter_providers.externalgrpc.nodes import Nodes
from autoscaler_adapter.model.pool import BackendSpec
from tests.contract.harness import MAX_SIZE, MIN_SIZE, Fault, World, contract_pool
from tests.support.fake_upstream import Group, Provider, StatusError, a_template

_TEMPLATE = a_template()
_CODES = {
    Fault.TIMEOUT_BEFORE: StatusCode.DEADLINE_EXCEEDED,
    Fault.TIMEOUT_AFTER: StatusCode.DEADLINE_EXCEEDED,
    Fault.THROTTLED: StatusCode.UNKNOWN,
    Fault.DENIED: StatusCode.PERMISSION_DENIED,
    Fault.SERVER_ERROR: StatusCode.UNAVAILABLE,
}


class UpstreamWorld(World):
    pool = contract_pool(BackendSpec("externalgrpc", "gpu", address=Provider.address))

    def __init__(self, size):
        super().__init__()
        self._group = Group("gpu", size, MIN_SIZE, MAX_SIZE, _TEMPLATE)
        self._other = Group("other", 1, template=_TEMPLATE)
        self._provider = self._connection = Provider(self._group, self._other)
        self._provider.around = lambda method, effect: self.faults.run(
            method, effect, lambda fault: StatusError(fault.value, _CODES[fault])
        )
        self.foreign_id = self._other.machines[0]

    @classmethod
    @contextmanager
    def served(cls, size, _request):
        world = cls(size)
        with world._provider.listening() as provider:
            world._connection = Connection(Upstream(provider.address))
            yield world

    def backend(self):
        # With a second pool at the provider, reads come from the shared listing.
        api = Api(self._connection, self.clock)
        self.neighbour = NodeGroupBackend(api, "other", Nodes(None))
        return NodeGroupBackend(api, "gpu", Nodes(None))

    def settle(self):
        self._group.settle(self.sold_out)

    def lag(self):
        self._group.stale = self._group.view()

    def target(self):
        return self._group.size

    def machines(self):
        return set(self._group.staying())

    def foreign_is_intact(self):
        return self._other.size == len(self._other.staying()) == 1


in_memory, over_the_wire = UpstreamWorld, UpstreamWorld.served
