from dataclasses import replace

import pytest

from autoscaler_adapter.decide.deletion_check import deletion_check
from autoscaler_adapter.errors import TransientError
from autoscaler_adapter.model.cluster import Cluster, Node, Owner
from autoscaler_adapter.model.group import Instance, InstanceState
from autoscaler_adapter.pools.node_group import NodeGroup
from tests.support.builders import a_container, a_pod, a_pool
from tests.support.scripted import Clock, ScriptedBackend


class HeldRemoval:
    """A drained node, whose removal the cloud throttles."""

    def __init__(self):
        self.nodes = [Node("node", provider_id="machine", deleting=True)]
        self.pods, self.stale = [], None
        self.clock, self.backend = Clock(), ScriptedBackend("machine")
        self.pool = NodeGroup(a_pool("t4"), self.backend, clock=self.clock)
        self.pool.step()

    def snapshot(self):
        return Cluster.of(self.nodes, self.pods)

    def stale_reason(self):
        return self.stale

    def land(self, name="model", **fields):
        self.pods.append(replace(a_pod(name, a_container(cpu=100)), node_name="node", **fields))

    def ask(self):
        self.pool.delete(["machine"], deletion_check=lambda machine: deletion_check(self, machine))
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


def test_a_pod_that_the_autoscaler_left_there_stops_nothing(held):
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


def test_a_view_that_was_lost_before_the_request_blocks_nothing(held):
    held.stale = "no answer"
    held.ask()
    assert held.goes_through()
