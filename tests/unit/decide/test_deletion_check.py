from dataclasses import replace

import pytest

from autoscaler_adapter.controller.planning import PlanningLoop
from autoscaler_adapter.decide.core import DecisionCore
from autoscaler_adapter.errors import TransientError
from autoscaler_adapter.model.cluster import Cluster, Node, Owner
from autoscaler_adapter.model.group import Instance, InstanceState, LaunchFailure
from autoscaler_adapter.pools.node_group import NodeGroup
from tests.support.builders import a_container, a_pod, a_pool
from tests.support.scripted import Clock, ScriptedBackend


class HeldRemoval:
    """A drained node, whose removal the cloud throttles."""

    def __init__(self):
        self.nodes = [Node("node", provider_id="machine", deleting=True)]
        self.pods, self.stale, self.frozen = [], None, None
        self.clock, self.backend = Clock(), ScriptedBackend("machine")
        self.pool = NodeGroup(a_pool("t4"), self.backend, clock=self.clock)
        self.pool.step()
        self.planning = PlanningLoop(DecisionCore(), None, self.clock)
        self.planning.cache = self

    def snapshot(self):
        return self.frozen or Cluster.of(self.nodes, self.pods)

    def read_node(self, name, provider_id):
        if self.stale:
            raise TransientError(self.stale)
        return Cluster.of(self.nodes, self.pods)

    def stale_reason(self):
        return self.stale

    def land(self, name="model", **fields):
        self.pods.append(replace(a_pod(name, a_container(cpu=100)), node_name="node", **fields))

    def ask(self):
        self.pool.delete(["machine"], deletion_check=self.planning.deletion_check)
        self.backend.write_error = TransientError("slow down")
        self.pool.step()
        self.backend.write_error = None

    def goes_through(self):
        self.pool.step()
        return self.backend.writes == ["machine"]


@pytest.fixture
def held():
    return HeldRemoval()


def test_a_pod_that_lands_meanwhile_keeps_its_machine_and_the_target_returns(held, caplog):
    held.ask()
    held.land()
    assert not held.goes_through()
    state = held.pool.state()
    assert (state.target, [each.state for each in state.instances]) == (1, [InstanceState.RUNNING])
    assert "gave up removing machine: pod default/model has landed on node node" in caplog.text


def test_the_target_follows_the_cloud_if_an_earlier_try_went_through_after_all(held):
    held.ask()
    held.backend.freeze()
    held.backend.delete("machine")
    held.land()
    held.pool.step()
    held.backend.frozen = None
    held.pool.step()
    state = held.pool.state()
    assert (state.target, state.instances, state.paused) == (0, (), None)


def test_a_node_is_also_found_by_the_name_that_its_back_end_gives(held):
    held.nodes = [Node("node")]
    held.backend.machines = [Instance("machine", node_name="node")]
    held.pool.step()
    held.ask()
    held.land()
    assert not held.goes_through()


def test_a_pod_that_returns_under_its_old_name_is_new(held):
    held.land("db-0", uid="first", deleting=True)
    held.ask()
    held.pods.clear()
    held.land("db-0", uid="second")
    assert not held.goes_through()


def test_a_node_whose_taint_a_restarted_autoscaler_has_lifted_stays(held):
    held.ask()
    held.nodes = [replace(held.nodes[0], deleting=False)]
    assert not held.goes_through()


def test_a_node_that_has_lost_its_taint_but_not_its_cordon_goes(held):
    held.ask()
    held.nodes = [replace(held.nodes[0], deleting=False, cordoned=True)]
    assert held.goes_through()


def test_a_pod_that_landed_just_before_the_call_keeps_its_machine(held):
    held.land()
    held.ask()
    assert not held.goes_through()


@pytest.mark.parametrize("cached_nodes", [1, 0])
def test_a_pod_that_the_cache_has_missed_keeps_its_machine(held, cached_nodes):
    held.frozen = Cluster.of(held.nodes[:cached_nodes])
    held.ask()
    held.land()
    assert not held.goes_through()


def test_an_expendable_pod_which_the_autoscaler_does_not_evict_stops_nothing(held):
    held.land(spec=replace(a_pod("filler").spec, priority=-11))
    held.ask()
    assert held.goes_through()


def test_a_pod_left_on_a_dead_node_stops_nothing(held):
    held.nodes = [replace(held.nodes[0], ready=False)]
    held.land()
    held.ask()
    assert held.goes_through()


@pytest.mark.parametrize("fields", [{"owner": Owner("DaemonSet", "agent")}, {"deleting": True}])
def test_a_newcomer_that_would_go_anyway_stops_nothing(held, fields):
    held.ask()
    held.land(**fields)
    assert held.goes_through()


def test_a_machine_goes_once_its_node_has(held):
    held.ask()
    held.land()
    held.nodes = []
    assert held.goes_through()


def test_a_held_removal_waits_out_an_outage(held):
    held.ask()
    held.stale = "no answer"
    assert not held.goes_through()
    held.stale = None
    assert held.goes_through()


def test_a_long_outage_keeps_the_machine_and_frees_the_pools_other_writes(held):
    held.stale = "no answer"
    held.ask()
    held.pool.increase(1)
    held.clock.advance(61)
    held.pool.step()
    assert (held.backend.machines, held.backend.target, held.pool.operations()) == (["machine"], 2, [])


def test_a_failed_launch_that_never_joined_goes_even_in_an_outage(held):
    held.nodes, held.stale = [], "no answer"
    held.backend.machines = [Instance("machine", InstanceState.CREATING, failure=LaunchFailure("Bad", "no"))]
    held.pool.step()
    held.ask()
    assert held.goes_through()
