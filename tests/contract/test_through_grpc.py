"""The back ends behind the real server. Each call has the autoscaler's deadline, and fails past it."""

import time

import grpc
import pytest

from adapter_providers.simulated import SimulatedBackend
from tests.contract.driver import START_SIZE
from tests.support.builders import a_pool
from tests.support.serving import serving


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def test_a_cloud_that_hangs_holds_no_call_and_no_other_pool_and_then_gets_every_change(realest_world):
    world, other = realest_world, a_pool("cpu", cards=0)
    other_backend, pool, victim = SimulatedBackend(other), world.pool.id, min(world.machines())
    kept = world.machines() - {victim}
    with serving((world.pool, world.backend()), (other, other_backend)) as autoscaler:
        world.faults.answering.clear()
        try:
            autoscaler.increase(pool, 2)
            autoscaler.delete(pool, victim)
            autoscaler.delete(pool, victim)
            with pytest.raises(grpc.RpcError, match="not one of its machines"):
                autoscaler.delete(pool, world.foreign_id)
            assert autoscaler.refresh().keys() == {pool, "cpu"}
            assert autoscaler.target(pool) == START_SIZE + 1
            assert autoscaler.group_of(victim) == pool
            autoscaler.increase("cpu", 1)
            wait_until(lambda: other_backend.read().target == 1)
            assert world.target() == START_SIZE
        finally:
            world.faults.answering.set()

        def is_done():
            world.settle()
            world.clock.now += 2
            autoscaler.refresh()
            listed = {each.id for each in autoscaler.instances(pool)}
            return victim not in listed and listed == world.machines()

        wait_until(is_done)
        assert autoscaler.target(pool) == world.target() == START_SIZE + 1
    assert kept <= world.machines()
    assert world.foreign_is_intact()
