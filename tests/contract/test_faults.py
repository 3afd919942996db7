"""Whatever the cloud does to a call, a pool ends at the right size and no wrong machine goes."""

import logging
import os
import random
from contextlib import suppress

import pytest

from autoscaler_adapter.errors import RefusedError, TransientError
from tests.contract.driver import START_SIZE, Driver
from tests.contract.harness import MIN_SIZE, Fault

MOVES = 24


@pytest.fixture(autouse=True)
def _no_logs():
    """Capturing a line for each fault would take longer than the tests."""
    logging.disable(logging.ERROR)
    yield
    logging.disable(logging.NOTSET)


def a_days_work(world, before_each=lambda: None):
    """Makes every kind of call: it grows, deletes, and gives up a launch that fails."""
    driver = Driver(world)
    before_each()
    driver.increase(2)
    driver.loop()
    driver.loop()
    before_each()
    driver.delete(min(world.machines() & {each.id for each in driver.instances()}))
    driver.loop()
    driver.loop()
    before_each()
    world.sold_out = True
    driver.increase(1)
    driver.loop()
    driver.loop()
    driver.delete_failed()
    driver.loop()
    driver.finish()


@pytest.mark.parametrize("fault", Fault, ids=lambda fault: fault.name.lower())
def test_a_fault_at_any_one_call_does_no_harm(in_memory, fault):
    undisturbed = in_memory(START_SIZE)
    a_days_work(undisturbed)
    assert undisturbed.faults.calls
    for number, name in enumerate(undisturbed.faults.calls, 1):
        world = in_memory(START_SIZE)
        world.faults.choose = lambda _, calls=world.faults.calls, at=number: (
            fault if len(calls) == at else None
        )
        try:
            a_days_work(world)
        except AssertionError as error:
            raise AssertionError(f"{fault.value} at call {number}, {name}") from error


@pytest.mark.parametrize("fault", Fault, ids=lambda fault: fault.name.lower())
def test_a_fault_at_each_kind_of_call_does_no_harm_through_the_real_client(realest_world, fault):
    met = set()

    def choose(name):
        return None if name in met else met.add(name) or fault

    realest_world.faults.choose = choose
    a_days_work(realest_world, before_each=met.clear)
    assert met


class Sequence:
    """Requests, faults and the cloud's own progress, in a seeded order."""

    def __init__(self, in_memory, seed):
        self.random = random.Random(seed)
        self.world = in_memory(self.random.randint(MIN_SIZE, 5))
        self.driver = Driver(self.world)
        self.moves = []
        rate = self.random.choice((0.05, 0.2, 0.4))
        kinds = self.random.sample(list(Fault), self.random.randint(1, len(Fault)))
        self.world.faults.choose = lambda name: (
            self._fault(name, kinds) if self.random.random() < rate else None
        )

    def _fault(self, name, kinds):
        fault = self.random.choice(kinds)
        self.moves.append(f"({name}: {fault.value})")
        return fault

    def play(self):
        weights = {"step": 8, "settle": 2, "wait": 2, "grow": 3, "lower": 1, "delete": 3, "clean_up": 1}
        weights |= {"sell_out": 1, "lag": 1, "restart": 1, "delete_foreign": 0.3}
        for move in self.random.choices(list(weights), list(weights.values()), k=MOVES):
            self.moves.append(move)
            with suppress(RefusedError, TransientError):
                getattr(self, move)()
        self.moves.append("finish")
        self.driver.finish()

    def step(self):
        self.driver.step()

    def settle(self):
        self.driver.settle()

    def wait(self):
        self.driver.settle()
        self.world.clock.now += self.random.choice((5, 20))

    def grow(self):
        self.driver.increase(self.random.randint(1, 3))

    def lower(self):
        self.driver.decrease(-self.random.randint(1, 3))

    def delete(self):
        listed = {each.id for each in self.driver.pool.state().instances}
        known = sorted(listed & self.world.machines() | self.driver.doomed) + self.driver.placeholders()
        self.driver.delete(*self.random.sample(known, min(len(known), self.random.randint(1, 2))))

    def delete_foreign(self):
        with pytest.raises(RefusedError):
            self.driver.delete(self.world.foreign_id)

    def clean_up(self):
        self.driver.delete_failed()

    def sell_out(self):
        self.world.sold_out = not self.world.sold_out

    def lag(self):
        self.world.lag()

    def restart(self):
        """Once the cloud holds all that was accepted: what a pool only has in memory does not outlast it."""
        self.driver.settle()
        if not self.driver.pool.operations() and self.driver.pool.state().target == self.world.target():
            self.driver.restart()


def test_seeded_sequences_end_at_the_right_size_with_no_wrong_machine_deleted(in_memory):
    failures = []
    for seed in range(int(os.environ.get("CONTRACT_SEQUENCES") or in_memory(START_SIZE).sequences)):
        sequence = Sequence(in_memory, seed)
        try:
            sequence.play()
        except AssertionError as error:
            failures.append(f"seed {seed}: {error}\n    {' '.join(sequence.moves)}")
    assert not failures, f"{len(failures)} sequences failed; the shortest:\n{min(failures, key=len)}"
