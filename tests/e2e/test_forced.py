"""Nodes that have to go: their cards have died, their cloud wants them back, or a user has asked."""

import pytest

from autoscaler_adapter.model.names import REPLACE_ANNOTATION
from tests.e2e.kubelets import PODS
from tests.e2e.shapes import GPU, WHOLE_CARDS
from tests.e2e.world import OVER_TIME

pytestmark = pytest.mark.e2e

ASKED = {"annotations": {REPLACE_ANNOTATION: "true"}}
NOTICE = {"taints": [{"key": "aws-node-termination-handler/spot-itn", "effect": "NoSchedule"}]}


def test_the_pods_of_a_node_whose_cards_have_all_died_get_new_ones(world):
    world.build({"t4x4": 1, "t4": 0}, controllers=OVER_TIME)
    world.run("model", 2, node=0)
    world.start(scale_down=True)
    world.kubelets.kill_cards(world.first_nodes[0], 0, 1, 2, 3)
    world.expect({"t4x4": 0, "t4": 2}, bought=2, evicted=2, hold=15)


def test_slots_that_vanish_while_a_plugin_restarts_cost_no_pod_and_no_node(world):
    world.build({"t4": 2}, WHOLE_CARDS, controllers=OVER_TIME)
    world.run("model", 2, node={0, 1})
    world.start(scale_down=True)
    world.kubelets.kill_cards(world.first_nodes[0], 0)
    world.expect({"t4": 2}, bought=0, hold=45)
    assert not world.cordoned()


def test_a_node_with_one_dead_card_stays_for_the_work_on_the_others(world):
    world.build({"t4x4": 1, "t4": 0}, WHOLE_CARDS, controllers=OVER_TIME)
    world.run("train", 3, kind="Job", node=0)
    world.start(scale_down=True)
    world.kubelets.kill_cards(world.first_nodes[0], 3)
    world.expect({"t4x4": 1, "t4": 0}, bought=0, hold=50)
    assert not world.cordoned()


def test_a_spot_notice_buys_at_once_in_another_pool_although_that_is_dearer(world):
    world.build({"t4": 1, "t4-b": 0}, controllers=OVER_TIME)
    world.run("half", 2, mem=7000, node=0)
    world.start(prices={"t4": 0.2}, scale_down=True)
    world.patch_node(0, spec=NOTICE)
    world.wait_for(world.bought, "the purchase", seconds=15)
    world.expect({"t4": 0, "t4-b": 1}, bought=1, evicted=2)


def test_pods_that_the_termination_handler_evicts_get_no_second_node(world):
    world.build({"t4": 1, "t4-b": 0}, controllers=OVER_TIME)
    world.run("model", mem=6000, node=0)
    world.run("index", kind="StatefulSet", mem=6000, node=0)
    world.kubelets.boot_seconds, world.kubelets.stop_seconds = 40, 10
    world.start(prices={"t4": 0.2}, scale_down=True)
    world.patch_node(0, spec=NOTICE | {"unschedulable": True})
    for name in [pod["metadata"]["name"] for pod in world.kubelets.pods]:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        world.client.create(f"{PODS}/{name}/eviction", eviction)
    world.expect({"t4": 0, "t4-b": 1}, bought=1, evicted=2, hold=15)


@pytest.mark.parametrize("dead", [(), (2,)], ids=["full", "overfull"])
def test_a_full_node_is_replaced_on_request_under_the_default_threshold(world, dead):
    world.build({"t4x4": 2}, WHOLE_CARDS, controllers=OVER_TIME)
    world.run("asked", 4, node=0)
    world.run("other", 3, node=1)
    world.start(scale_down=True)
    world.kubelets.kill_cards(world.first_nodes[0], *dead)
    world.patch_node(0, metadata=ASKED)
    world.expect({"t4x4": 2}, bought=1, evicted=4)
    assert world.first_nodes[0] not in world.cloud.machines


def test_a_requested_replacement_outlasts_a_restart_and_keeps_a_disruption_budget(world):
    world.build({"a10g": 1}, controllers=OVER_TIME)
    world.run("half", 2, mem=10000, node=0)
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "half"}}
    world.plane.create(budget | {"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "half"}}}})
    world.kubelets.boot_seconds, world.kubelets.stop_seconds = 15, 5
    world.start(scale_down=True)
    world.patch_node(0, metadata=ASKED)
    world.wait_for(world.bought, "the new node")
    world.kill_and_restart_adapter()
    world.expect({"a10g": 1}, bought=1, evicted=2, hold=15)
    assert world.first_nodes[0] not in world.cloud.machines


def test_a_notice_costs_one_node_although_its_pod_lands_on_the_headroom(world):
    world.build({"t4": 2}, WHOLE_CARDS, controllers=OVER_TIME)
    world.run("train", kind="Job", node=0)
    world.kubelets.boot_seconds, world.kubelets.stop_seconds = 20, 10
    world.start(config={"headroom": [{"pods": 1, "resources": {GPU: 1}}]}, scale_down=True)
    world.patch_node(0, spec=NOTICE)
    world.expect({"t4": 2}, bought=1, evicted=1)
