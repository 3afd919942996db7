"""Plays the autoscaler against a ManagedPool, and keeps its own account of what was asked for."""

from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.model.group import InstanceState
from autoscaler_adapter.pools.node_group import NodeGroup
from tests.contract.harness import MAX_SIZE, MIN_SIZE

START_SIZE = 3
_MOST_LOOPS = 40
_MOST_FIRST_READS = 400
"""A read may take six calls, and a sequence may fail 40 % of them."""


class Driver:
    def __init__(self, world):
        self.world = world
        self.wanted = world.target()
        """The size that the accepted requests add up to."""
        self.doomed = set()
        """The machines that it asked to delete."""
        self._launched = world.machines()
        self._shrinks = []
        self._below_minimum = 0
        self.restart()

    def restart(self):
        self.pool = NodeGroup(self.world.pool, self.world.backend(), clock=self.world.clock)
        for _ in range(_MOST_FIRST_READS):
            self.step()
            if self.pool.state():
                return
        raise AssertionError("the back end never answered")

    def instances(self):
        return [each for each in self.pool.state().instances if each.state is not InstanceState.DELETING]

    def failed(self):
        return [each for each in self.instances() if each.failure]

    def placeholders(self):
        return [each.id for each in self.instances() if each.id.startswith("placeholder://")]

    def step(self):
        self.pool.step()
        self.check()

    def settle(self):
        self.world.settle()
        self.check()

    def loop(self, seconds=10):
        self.step()
        self.settle()
        self.world.clock.now += seconds

    def increase(self, delta):
        self.pool.increase(delta)
        self.wanted += delta

    def decrease(self, delta):
        before, spare = self.pool.state().target, len(self.placeholders())
        writes = self.pool.decrease(delta)
        given_up = before - self.pool.state().target
        assert 0 <= given_up <= min(spare, -delta)
        self._gave_up(given_up, writes)

    def delete(self, *ids):
        placeholders = set(ids) & set(self.placeholders())
        machines = {key for key in ids if not key.startswith("placeholder://")}
        self._gave_up(len(placeholders), self.pool.delete(ids))
        self._lower(len(machines - self.doomed))
        self.doomed |= machines

    def delete_failed(self):
        if failed := self.failed():
            self.delete(*(each.id for each in failed))

    def check(self):
        machines = self.world.machines()
        self._launched |= machines
        assert self._launched - machines <= self.doomed, "a machine went that nobody asked to delete"
        assert self.world.target() <= MAX_SIZE, "the cloud was asked for more than the maximum"

    def finish(self):
        """With no more faults, everything must come to rest at the size that was asked for."""
        world = self.world
        world.faults.choose, world.sold_out = lambda name: None, False
        for _ in range(_MOST_LOOPS):
            self.loop(20)
            if self._is_at_rest():
                break
            self.delete_failed()
            self._repeat_refused_deletes()
        else:
            raise AssertionError(f"never came to rest: {self.pool.state().instances}, {world.machines()}")
        # A machine can arrive before its unit is given up, or the cloud can deny that. It then stays.
        kept = sum(count for count, writes in self._shrinks if any(write.error for write in writes))
        assert self.wanted <= world.target() <= self.wanted + kept + self._below_minimum, (
            f"wanted {self.wanted}, got {world.target()}"
        )
        assert world.foreign_is_intact()

    def _repeat_refused_deletes(self):
        for key in sorted(self.doomed & {each.id for each in self.instances()}):
            try:
                self.delete(key)
            except RefusedError:
                # Later removals have taken the pool to its minimum.
                self.doomed.remove(key)
                self.wanted += 1

    def _is_at_rest(self):
        state, machines = self.pool.state(), self.world.machines()
        return (
            not self.pool.operations()
            and state.target == self.world.target() == len(machines)
            and {(each.id, each.state) for each in state.instances}
            == {(key, InstanceState.RUNNING) for key in machines}
            and not self.doomed & machines
        )

    def _gave_up(self, count, writes):
        self._lower(count)
        self._shrinks.append((count, writes))

    def _lower(self, count):
        # A failed launch may go even at the minimum, where a group with bounds of its own replaces it.
        self._below_minimum += max(0, min(count, MIN_SIZE - (self.wanted - count)))
        self.wanted = max(0, self.wanted - count)
