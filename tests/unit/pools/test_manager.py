"""Accepted writes outlast a reload, and get every chance at a stop."""

from dataclasses import replace

import pytest

from autoscaler_adapter.errors import TransientError
from autoscaler_adapter.model.pool import BackendSpec
from autoscaler_adapter.pools import manager as module
from autoscaler_adapter.pools.manager import PoolManager
from tests.support.builders import a_pool
from tests.support.processes import eventually
from tests.support.scripted import Clock, ScriptedBackend

ASG, CAPI = BackendSpec("aws-asg", "gpu"), BackendSpec("cluster-api", "gpu")
REGION = a_pool().spec.account.region


@pytest.fixture
def backend():
    return ScriptedBackend("a", "b")


def holding(backend, pool, clock=None):
    """Returns a manager whose pool has a growth and a removal that its back end has put off."""
    manager = PoolManager(lambda _: backend, clock)
    manager.set_pools([pool])
    group = manager.pool(pool.id)
    group.step() if clock else manager.wait_for_first_reads(30)
    backend.write_error = TransientError("busy")
    group.increase(2)
    group.delete(["a"])
    group.step() if clock else manager.carry_out(pool.id, [])
    eventually(lambda: group.troubled)
    return manager


@pytest.mark.parametrize(
    ("before", "name", "after"),
    [
        (ASG, "renamed", ASG),
        (ASG, "gpu", replace(ASG, name="")),
        (ASG, "gpu", replace(ASG, region=REGION)),
        (CAPI, "gpu", replace(CAPI, namespace="default")),
    ],
)
def test_held_writes_follow_a_group_under_another_name_or_spelling(backend, before, name, after):
    manager = holding(backend, a_pool("gpu", backend=before), Clock())
    manager.set_pools([a_pool(name, backend=after)])
    backend.write_error = None
    manager.pool(name).step()
    assert (backend.writes, manager.states()[name].target) == ([4, "a"], 3)


def test_a_pool_that_names_another_group_takes_no_write_along(backend):
    manager = holding(backend, a_pool("gpu", backend=ASG), Clock())
    manager.set_pools([a_pool("gpu", backend=replace(ASG, name="other"))])
    assert manager.pool("gpu").operations() == []


def test_a_pool_that_comes_back_has_its_held_writes(backend):
    pool = a_pool("gpu", backend=ASG)
    manager = holding(backend, pool, Clock())
    for pools in ([], [], [pool]):
        manager.set_pools(pools)
    assert len(manager.pool("gpu").operations()) == 2


def test_the_held_writes_of_a_removed_pool_go_through(backend):
    manager = holding(backend, a_pool("gpu", backend=ASG))
    manager.set_pools([])
    backend.write_error = None
    manager.stop(30)
    assert (backend.writes, manager.pools()) == ([4, "a"], [])


def test_a_write_in_back_off_is_tried_again_at_a_stop(backend, monkeypatch):
    monkeypatch.setattr(module, "_BUSY_SECONDS", 600)
    manager = holding(backend, a_pool("gpu", backend=ASG))
    errors, set_target = [TransientError("busy")], backend.set_target

    def busy_once_more(size):
        backend.write_error = errors.pop() if errors else None
        set_target(size)

    backend.set_target = busy_once_more
    manager.stop(8)
    assert backend.writes == [4, "a"]


def test_no_call_is_made_before_the_time_that_the_cloud_named(backend):
    clock = Clock()
    group = holding(backend, a_pool("gpu", backend=ASG), clock).pool("gpu")
    backend.write_error.retry_after = 20
    group.step()
    backend.write_error = None
    for seconds, writes in ((19, []), (2, [4, "a"])):
        clock.advance(seconds)
        group.step()
        assert backend.writes == writes
