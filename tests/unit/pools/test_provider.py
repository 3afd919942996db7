import pytest

from autoscaler_adapter.model.pool import ScalingOptions
from autoscaler_adapter.pools.fleet import Fleet
from autoscaler_adapter.pools.provider import Provider
from autoscaler_adapter.pools.state import Bounds, LoopReport
from tests.support.builders import a_pool
from tests.support.scripted import ScriptedBackend


class Advice:
    def __init__(self, low, high, nodes=None):
        self.advice, self.nodes = {"t4": Bounds(low, high)}, nodes

    def prepare(self, report):
        pass

    def bounds(self, states):
        return self.advice

    def node_ids(self):
        return self.nodes

    def foreign_nodes(self):
        return 0

    def last_look(self, machine):
        return None


@pytest.fixture
def fleet():
    fleet = Fleet(lambda pool: ScriptedBackend("a", "b"))
    fleet.set_pools([a_pool("t4", min_size=1, max_size=5)])
    fleet.wait_for_first_reads(30)
    yield fleet
    fleet.stop()


def advised(fleet, *advice):
    provider = Provider(fleet)
    provider.advisor = Advice(*advice)
    provider.refresh(LoopReport())
    return provider


@pytest.mark.parametrize(("advice", "told"), [((9, 9), (5, 5)), ((0, 0), (1, 1)), ((3, 3), (3, 3))])
def test_bounds_lie_inside_the_users_whatever_the_advice(fleet, advice, told):
    assert advised(fleet, *advice).offers()["t4"].bounds == Bounds(*told)


def test_size_changes_are_checked_against_the_users_bounds_not_the_steered_ones(fleet):
    provider = advised(fleet, 2, 2)
    provider.increase("t4", 3)
    assert provider.offers()["t4"].state.target == 5


@pytest.mark.parametrize(("floor", "target"), [(2, 1), (4, 3)])
def test_a_node_deleted_in_this_loop_is_not_bought_back_by_the_loops_floor(fleet, floor, target):
    provider = advised(fleet, floor, floor)
    provider.delete("t4", ["a"], unregistered=False)
    provider.increase("t4", floor - provider.offers()["t4"].state.target)
    assert provider.offers()["t4"].state.target == target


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
def test_a_machine_is_failed_only_if_no_witness_has_seen_its_node(fleet, in_our_view, report, failed):
    provider = advised(fleet, 1, 5, in_our_view)
    for _ in range(2):
        provider.refresh(LoopReport(**report, defaults=ScalingOptions(provision_seconds=1e-9)))
    assert {each.id for each in provider.offers()["t4"].state.instances if each.failure} == failed


def test_a_pool_keeps_its_record_when_its_bounds_change(fleet):
    fleet.pool("t4").increase(1)
    fleet.set_pools([a_pool("t4", max_size=8)])
    assert (fleet.states()["t4"].target, fleet.states()["t4"].max_size) == (3, 8)
