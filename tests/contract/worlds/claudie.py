"""A pool in the fake of Claudie's manager."""

from contextlib import contextmanager

from adapter_providers.claudie.client import Client, open_channel
from adapter_providers.claudie.environment import read_settings
from adapter_providers.claudie.manager import Manager
from adapter_providers.claudie.state import ORIGIN
from autoscaler_adapter.model.pool import BackendSpec
from tests.contract.harness import MAX_SIZE, MIN_SIZE, Fault, World, contract_pool
from tests.support.claudie_manager import (
    JOINED,
    MARKED,
    SOLD_OUT,
    Code,
    FakeManager,
    NodePool,
    StatusError,
    Task,
)

_CODES = {
    Fault.TIMEOUT_BEFORE: Code.DEADLINE_EXCEEDED,
    Fault.TIMEOUT_AFTER: Code.DEADLINE_EXCEEDED,
    Fault.THROTTLED: Code.RESOURCE_EXHAUSTED,
    Fault.DENIED: Code.PERMISSION_DENIED,
    Fault.SERVER_ERROR: Code.INTERNAL,
}


class ClaudieWorld(World):
    def __init__(self, size):
        super().__init__()
        self._ours = NodePool(target=size, min=MIN_SIZE, max=MAX_SIZE)
        self._other = NodePool("other-a1b2c3d", target=1)
        # The suite takes an id to mean one machine for good. The unit tests cover names that come back.
        self.fake = FakeManager(self._ours, self._other, reuses_names=False)
        self.fake.intercept = lambda method, effect: self.faults.run(
            method, effect, lambda fault: StatusError(_CODES[fault])
        )
        self.connect = lambda: self.fake.connect(self._now)
        self.pool = contract_pool(BackendSpec("claudie"), id=self._ours.id, origin=ORIGIN)
        self.foreign_id = self.fake.provider_id(self._other.nodes[0])
        self._settles = 0
        self._backend = None

    def _now(self):
        """The manager's work takes time, even in a test that does not move the clock."""
        return self.clock.now + self._settles

    def backend(self):
        if self._backend:
            # Only the adapter's memory holds an erased mark. The unit tests cover a restart that loses one.
            choose, self.faults.choose = self.faults.choose, lambda name: None
            self._backend.read()
            self.faults.choose = choose
        self._backend = self.connect().backend(self.pool)
        return self._backend

    def settle(self):
        self.fake.launch_error = SOLD_OUT if self.sold_out else ""
        self.fake.settle()
        self._settles += 1

    def lag(self):
        """Its reads never lag. It gets busy instead, which holds every write."""
        if not self.fake.task:
            self.fake.tick()
            self.fake.task = self.fake.task or Task("refresh")

    def target(self):
        return max(self._ours.target, len(self.machines()), MIN_SIZE)

    def machines(self):
        return {self.fake.provider_id(node) for node in self._ours.nodes if node.status != MARKED}

    def foreign_is_intact(self):
        return self._other.target == 1 and [node.status for node in self._other.nodes] == [JOINED]


in_memory = ClaudieWorld


@contextmanager
def over_the_wire(size, request):
    world = ClaudieWorld(size)
    with (
        world.fake.listening() as environment,
        open_channel(settings := read_settings(environment)) as channel,
    ):
        world.connect = lambda: Manager(Client(settings, channel, clock=world._now))
        yield world
