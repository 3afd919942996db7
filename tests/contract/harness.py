"""What the contract suite needs from a back end: a World, which is one pool in a cloud that tests control.

Each module in `worlds/` is found by itself, and defines:

    in_memory(size: int) -> World
        The real back-end code on a fake with no I/O. It is built thousands of times, so it must be cheap.
    over_the_wire(size: int, request) -> context manager that yields a World      (optional)
        The same through the real client, against a loopback server. `request` is pytest's, for
        `getfixturevalue`. The tests that go through gRPC use it from several threads.

A world starts settled, with `size` running machines, and with one machine in another group.
"""

import threading
from abc import ABC, abstractmethod
from dataclasses import replace
from enum import Enum

from autoscaler_adapter.errors import DeniedError, TransientError
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.ports import Backend
from tests.support.builders import a_pool

MIN_SIZE, MAX_SIZE = 1, 8


def contract_pool(backend, **spec_fields) -> Pool:
    """A pool named `gpu` with the bounds that the suite expects."""
    pool = a_pool("gpu", cards=0, min_size=MIN_SIZE, max_size=MAX_SIZE, backend=backend)
    return replace(pool, spec=replace(pool.spec, **spec_fields))


class Fault(Enum):
    TIMEOUT_BEFORE = "time-out before the effect"
    TIMEOUT_AFTER = "time-out after the effect"
    THROTTLED = "throttled"
    DENIED = "denied"
    SERVER_ERROR = "server error"


class Faults:
    """Every call that the back end makes to its cloud passes through `run`."""

    def __init__(self):
        self.calls = []
        self.choose = lambda name: None
        """Set by the suite: the Fault, if any, that the call now being made meets."""
        self.answering = threading.Event()
        """Cleared by the suite to make the cloud hang."""
        self.answering.set()

    def run(self, name, effect, error_for):
        """Returns `effect()`, or raises `error_for(fault)`: what the cloud's client would raise."""
        self.answering.wait()
        self.calls.append(name)
        fault = self.choose(name)
        if fault is None:
            return effect()
        if fault is Fault.TIMEOUT_AFTER:
            effect()
        raise error_for(fault)


class FaultyCalls:
    """Sends each method call of `target` through `faults`, for a cloud that raises the adapter's errors."""

    def __init__(self, target, faults):
        self._target, self._faults = target, faults

    def __getattr__(self, name):
        method = getattr(self._target, name)
        return lambda *arguments: self._faults.run(name, lambda: method(*arguments), self._error_for)

    @staticmethod
    def _error_for(fault):
        return (DeniedError if fault is Fault.DENIED else TransientError)(fault.value)


class Clock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


class World(ABC):
    """All but `backend` look at the cloud directly: they meet no fault, and never lag."""

    pool: Pool
    """From `contract_pool`."""
    foreign_id: str
    """The providerID of the machine in another group."""
    can_sell_out = True
    """False where a launch cannot fail."""
    sequences = 1000
    """How many seeded sequences it gets, unless CONTRACT_SEQUENCES is set."""

    def __init__(self):
        self.faults = Faults()
        self.clock = Clock()
        """The suite moves it. Give it to a back end that takes a clock."""
        self.sold_out = False
        """While set, `settle` fails each launch in the way that this cloud does."""

    @abstractmethod
    def backend(self) -> Backend:
        """A new instance of the real back end, as after a restart."""

    @abstractmethod
    def settle(self) -> None:
        """The cloud finishes what it has begun: machines come and go until they match its target.

        Where there are too many and none is marked, it removes the oldest, as a real cloud may.
        """

    def lag(self) -> None:  # noqa: B027
        """Until the next `settle`, reads show this moment. Only for clouds whose reads can lag."""

    @abstractmethod
    def target(self) -> int:
        """The size that the cloud is working towards."""

    @abstractmethod
    def machines(self) -> set[str]:
        """The providerID, as its Node would have it, of each machine that was launched and is not going."""

    @abstractmethod
    def foreign_is_intact(self) -> bool:
        """Whether the other group still has its machine and its size."""
