from copy import copy

import pytest

from autoscaler_adapter.decide.bounds import BoundsPolicy
from autoscaler_adapter.model.pool import ScalingOptions
from autoscaler_adapter.pools.manager import PoolManager
from autoscaler_adapter.pools.provider import Provider
from autoscaler_adapter.pools.state import Bounds, CallExpiredError, LoopReport
from tests.support.builders import a_pool
from tests.support.scripted import Clock, ScriptedBackend


class Advice:
    def __init__(self, low, high, nodes=None):
        self.advice, self.nodes = {"t4": Bounds(low, high)}, nodes

    def begin_loop(self, report):
        pass

    def bounds(self, states):
        return {key: BoundsPolicy().clamped(states[key], each, None) for key, each in self.advice.items()}

    def node_ids(self):
        return self.nodes

    def room(self, states):
        return None

    def deletion_check(self, machine):
        return None


@pytest.fixture
def manager():
    manager = PoolManager(lambda pool: ScriptedBackend("a", "b"))
    manager.set_pools([a_pool("t4", min_size=1, max_size=5)])
    manager.wait_for_first_reads(30)
    yield manager
    manager.stop()


def advised(manager, *advice):
    provider = Provider(manager, Advice(*advice))
    provider.refresh(LoopReport())
    return provider


@pytest.mark.parametrize(("advice", "told"), [((9, 9), (5, 5)), ((0, 0), (1, 1)), ((3, 3), (3, 3))])
def test_bounds_lie_inside_the_users_whatever_the_advice(manager, advice, told):
    assert advised(manager, *advice).views()["t4"].bounds == Bounds(*told)


def test_size_changes_are_checked_against_the_users_bounds_not_the_steered_ones(manager):
    provider = advised(manager, 2, 2)
    provider.increase("t4", 3)
    assert provider.views()["t4"].state.target == 5


@pytest.mark.parametrize(("floor", "target"), [(2, 1), (4, 3)])
def test_a_node_deleted_in_this_loop_is_not_bought_back_by_the_loops_floor(manager, floor, target):
    provider = advised(manager, floor, floor)
    provider.delete("t4", ["a"], unregistered=False)
    provider.increase("t4", floor - provider.views()["t4"].state.target)
    assert provider.views()["t4"].state.target == target


@pytest.mark.parametrize(
    ("in_our_view", "report", "failed"),
    [
        (frozenset(), {"nodes": frozenset("ab")}, set()),
        (frozenset("a"), {"unregistered": frozenset("ab")}, {"b"}),
        (None, {"unregistered": frozenset("b")}, {"b"}),
        (None, {}, set()),
    ],
    ids=["a view of another cluster", "the view is ahead", "the autoscaler's word alone", "no witness"],
)
def test_a_machine_is_failed_only_if_no_witness_has_seen_its_node(manager, in_our_view, report, failed):
    provider = advised(manager, 1, 5, in_our_view)
    for _ in range(2):
        provider.refresh(LoopReport(**report, defaults=ScalingOptions(provision_seconds=1e-9)))
    assert {each.id for each in provider.views()["t4"].state.instances if each.failure} == failed


def test_a_pool_keeps_its_record_when_its_bounds_change(manager):
    manager.pool("t4").increase(1)
    manager.set_pools([a_pool("t4", max_size=8)])
    assert (manager.states()["t4"].target, manager.states()["t4"].max_size) == (3, 8)


@pytest.mark.parametrize(
    "call",
    [
        ("increase", "t4", 1),
        ("decrease", "t4", -1),
        ("delete", "t4", ["a"], False),
        ("refresh", LoopReport()),
    ],
    ids=lambda call: call[0],
)
def test_a_call_whose_deadline_passes_while_it_waits_has_no_effect(call):
    clock, backend = Clock(), ScriptedBackend("a", "b")
    backend.target = 3
    manager = PoolManager(lambda pool: backend, clock)
    manager.set_pools([a_pool("t4")])
    manager.pool("t4").step()
    provider = advised(manager, 0, 5)
    before = provider.views(), provider.refreshed_at
    with pytest.raises(CallExpiredError):
        getattr(provider, call[0])(*call[1:], deadline=clock() + 5, is_waiting=lambda: not clock.advance(6))
    assert (provider.views(), provider.refreshed_at) == before


def test_reading_the_pools_changes_nothing(manager):
    provider = advised(manager, 2, 2)
    provider.delete("t4", ["a"], unregistered=False)
    before = {
        name: copy(value) if isinstance(value, dict) else value for name, value in vars(provider).items()
    }
    assert provider.views() == provider.views()
    assert vars(provider) == before


@pytest.mark.parametrize(
    ("floor", "loops", "size"),
    [(4, 2, 4), (1, 1, 4), (1, 2, 5)],
    ids=["a floor", "the first loop after a hand-over", "the autoscaler's own"],
)
def test_a_growth_that_another_copy_made_first_is_not_made_again(floor, loops, size):
    clock, backend = Clock(), ScriptedBackend("a", "b")
    manager = PoolManager(lambda _: backend, clock)
    manager.set_pools([a_pool("t4", max_size=9)])
    provider = Provider(manager, Advice(floor, 9))
    for _ in range(loops):
        manager.pool("t4").step()
        clock.advance(10)
        provider.refresh(LoopReport())
    backend.target = 3
    provider.increase("t4", 2)
    manager.pool("t4").step()
    assert (backend.target, provider.views()["t4"].state.target) == (size, size)
