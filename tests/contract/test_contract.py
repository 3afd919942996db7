"""The rules that every back end keeps, alone and under a ManagedPool."""

from contextlib import suppress

import pytest

from autoscaler_adapter.errors import RefusedError, TransientError
from autoscaler_adapter.model.group import InstanceState
from tests.contract.driver import START_SIZE, Driver
from tests.contract.harness import MAX_SIZE, MIN_SIZE, Fault


def carried_out(world, call):
    """A back end may ask for a call to be made again."""
    for _ in range(5):
        with suppress(TransientError):
            return call()
        world.settle()
    return call()


def test_a_repeated_resize_adds_no_machine(world):
    backend = world.backend()
    for _ in range(2):
        carried_out(world, lambda: backend.set_target(START_SIZE + 1))
    world.settle()
    assert world.target() == len(world.machines()) == backend.read().target == START_SIZE + 1


def test_a_resize_never_removes_a_machine(world):
    before, backend = world.machines(), world.backend()
    with pytest.raises(RefusedError):
        carried_out(world, lambda: backend.set_target(START_SIZE - 1))
    world.settle()
    assert (world.target(), world.machines()) == (START_SIZE, before)


def test_a_back_end_deletes_once_even_across_a_restart_and_never_in_another_group(world):
    first, victim, last = sorted(world.machines())
    for key in (victim, victim, world.foreign_id):
        backend = world.backend()
        carried_out(world, lambda: backend.delete(key))  # noqa: B023
    world.settle()
    carried_out(world, lambda: backend.delete(victim))
    world.settle()
    assert (world.target(), world.machines()) == (START_SIZE - 1, {first, last})
    assert world.foreign_is_intact()


def test_a_pool_stays_within_its_bounds(world):
    driver = Driver(world)
    with pytest.raises(RefusedError, match="maximum"):
        driver.increase(MAX_SIZE - START_SIZE + 1)
    with pytest.raises(RefusedError, match="minimum"):
        driver.delete(*world.machines())
    driver.increase(MAX_SIZE - START_SIZE)
    driver.finish()
    assert len(world.machines()) == MAX_SIZE
    driver.delete(*sorted(world.machines())[MIN_SIZE:])
    driver.finish()
    assert len(world.machines()) == MIN_SIZE


def test_a_repeated_delete_counts_once(world):
    driver = Driver(world)
    first, victim, last = sorted(world.machines())
    for _ in range(3):
        driver.delete(victim, victim)
        assert driver.pool.state().target == START_SIZE - 1
        driver.loop()
    driver.finish()
    assert world.machines() == {first, last}


def test_a_foreign_node_is_refused_with_all_that_came_with_it(world):
    driver, before = Driver(world), world.machines()
    with pytest.raises(RefusedError, match="not one of its machines"):
        driver.delete(min(before), world.foreign_id)
    driver.finish()
    assert world.machines() == before


def test_lowering_the_target_never_removes_a_machine(world):
    driver = Driver(world)
    driver.decrease(-1)
    driver.increase(2)
    driver.loop()
    # The pool has not seen the new machines yet, unless they came at once.
    driver.decrease(-2)
    driver.finish()
    assert len(world.machines()) == START_SIZE + 2


def test_a_growth_can_be_taken_back_before_it_is_sent(world):
    driver, before = Driver(world), world.machines()
    driver.increase(2)
    driver.decrease(-2)
    driver.finish()
    assert world.machines() == before


def test_instance_ids_equal_provider_ids_byte_for_byte(world):
    driver = Driver(world)
    driver.increase(2)
    driver.finish()
    assert sorted(each.id for each in driver.pool.state().instances) == sorted(world.machines())


def test_a_launch_that_fails_shows_as_creating_with_an_error_and_can_be_given_up(world):
    driver, before = Driver(world), world.machines()
    world.sold_out = True
    if not world.can_sell_out:
        world.faults.choose = lambda name: Fault.DENIED if name == "set_target" else None
    driver.increase(2)
    while len(driver.failed()) < 2 and world.clock.now < 1000:
        driver.loop(60)
    assert [(each.state, bool(each.failure.code)) for each in driver.failed()] == [
        (InstanceState.CREATING, True)
    ] * 2
    assert driver.pool.state().paused
    world.faults.choose = lambda name: None
    driver.delete_failed()
    for _ in range(3):
        driver.loop()
    driver.finish()
    assert world.machines() == before
