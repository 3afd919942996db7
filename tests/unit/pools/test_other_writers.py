"""A group that someone else resizes too: a person, or another copy of the adapter."""

import pytest

from autoscaler_adapter.errors import TransientError
from autoscaler_adapter.model.group import Instance, InstanceState
from autoscaler_adapter.pools.node_group import NodeGroup
from tests.support.builders import a_pool
from tests.support.scripted import Clock, ScriptedBackend


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def backend():
    return ScriptedBackend(*"abcdefgh")


@pytest.fixture
def pool(backend, clock):
    return a_copy(backend, clock)


def a_copy(backend, clock):
    pool = NodeGroup(a_pool(cards=0, max_size=20), backend, clock=clock)
    pool.step()
    return pool


def grow(pool, delta=1):
    pool.increase(delta)
    pool.step()


def by_hand(backend, size):
    backend.target, backend.machines = size, backend.machines[:size]


@pytest.mark.parametrize("ninth", [[], ["i"], [Instance("i", InstanceState.CREATING)]])
@pytest.mark.parametrize("read_since", [False, True])
@pytest.mark.parametrize("size", [0, 5, 12])
def test_one_more_after_a_resize_by_hand_buys_one(pool, backend, ninth, read_since, size):
    grow(pool)
    backend.launch(*ninth)
    pool.step()
    by_hand(backend, size)
    if read_since:
        pool.step()
        assert pool.state().target == size
    grow(pool)
    assert (backend.writes, pool.state().target, pool.state().paused) == ([9, size + 1], size + 1, None)


def test_one_more_after_a_hand_over_buys_one(pool, backend, clock):
    other = a_copy(backend, clock)
    other.delete("abcdef")
    other.step()
    grow(pool)
    assert (backend.target, pool.state().target) == (3, 3)


def test_a_growth_waits_while_the_size_from_before_the_last_write_may_be_a_lagging_read(pool, backend, clock):
    grow(pool)
    by_hand(backend, 8)
    grow(pool)
    assert backend.writes == [9]
    clock.advance(31)
    pool.step()
    assert backend.writes == [9, 9]
    assert [each.failure.code for each in pool.state().instances if each.failure] == ["TargetReset"]


def test_a_held_growth_is_added_to_the_size_that_the_group_has_by_then(pool, backend):
    backend.write_error = TransientError("busy")
    grow(pool, 2)
    by_hand(backend, 1)
    backend.write_error = None
    pool.step()
    assert backend.writes == [3]


def test_a_growth_that_timed_out_and_went_through_is_not_added_again(pool, backend):
    backend.write_error = TransientError("timed out")
    grow(pool, 2)
    backend.target, backend.write_error = 10, None
    grow(pool)
    assert (backend.target, pool.state().target) == (11, 11)


def test_a_removal_that_someone_else_made_first_counts_once(pool, backend):
    pool.delete(["h"])
    by_hand(backend, 3)
    grow(pool)
    assert (backend.target, pool.state().target) == (4, 4)


def test_no_size_is_written_while_the_group_cannot_be_read(pool, backend):
    backend.read_error = TransientError("timed out")
    grow(pool)
    assert backend.writes == []


def test_a_size_is_not_built_on_a_cached_listing(pool, backend):
    cached = backend.read()
    backend.read_fresh, backend.read = (
        backend.read,
        lambda: backend.read_fresh() if backend.writes else cached,
    )
    by_hand(backend, 0)
    grow(pool)
    assert backend.writes == [1]


def test_removing_more_machines_than_the_record_knows_of_buys_none(clock):
    backend = ScriptedBackend("a")
    pool = a_copy(backend, clock)
    backend.launch(*"bcde")
    pool.delete(["a"])
    # By hand, between the read and the removal.
    backend.delete = lambda machine, delete=backend.delete: (setattr(backend, "target", 5), delete(machine))
    pool.step()
    del backend.delete
    pool.increase(1)
    pool.delete("bcd")
    clock.advance(100)
    pool.step()
    assert (backend.target, pool.state().target) == (2, 2)
