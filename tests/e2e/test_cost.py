"""Replacement and headroom."""

import pytest

from autoscaler_adapter.model.names import WRITTEN_ANNOTATION
from tests.e2e.kubelets import NODES
from tests.e2e.shapes import GPU, GPUMEM, WHOLE_CARDS
from tests.e2e.world import OVER_TIME

pytestmark = pytest.mark.e2e

REPLACE = {"consolidation": {"replace": True, "evictionCost": 0}}
THRESHOLD = "--scale-down-gpu-utilization-threshold=1"


def test_a_dear_node_is_replaced_by_a_cheap_one_across_a_restart(world):
    world.build({"a10g": 1, "t4": 0})
    world.run("model", mem=14000, node=0)
    world.kubelets.boot_seconds = 15
    world.start(config=REPLACE, flags=[THRESHOLD], scale_down=True)
    world.wait_for(lambda: any("saves $0.69 an hour" in each for each in world.events()), "the Event")
    world.wait_for(world.bought, "the new node")
    assert not world.kubelets.evicted
    world.kill_and_restart_adapter()
    world.expect({"a10g": 0, "t4": 1}, bought=1, evicted=1)


def test_a_replacement_whose_node_never_comes_is_undone(world):
    world.build({"a10g": 1, "t4": 0})
    world.run("model", mem=14000, node=0)
    world.kubelets.never_register.add("t4")
    world.start(config=REPLACE, flags=[THRESHOLD, "--max-node-provision-time=25s"], scale_down=True)
    world.wait_for(lambda: world.bought() and world.cordoned(), "the replacement to begin")
    world.wait_for(lambda: any("could not be launched" in each for each in world.events()), "its undoing")
    world.expect({"a10g": 1, "t4": 0}, bought=1)
    (node,) = world.client.list(NODES)
    assert not world.cordoned()
    assert "replacedSince" not in node["metadata"]["annotations"][WRITTEN_ANNOTATION]


def test_headroom_is_bought_kept_used_without_a_boot_and_bought_again(world):
    world.build({"t4": 0})
    headroom = [{"pods": 2, "resources": {GPU: 1, GPUMEM: 7000}}]
    world.start(config={"headroom": headroom}, scale_down=True)
    world.wait_for(lambda: world.kubelets.working, "the spare node")
    world.expect({"t4": 1}, bought=1)

    world.kubelets.boot_seconds = 3600
    world.submit("half", 2, mem=7000)
    world.expect({"t4": 2}, bought=2, hold=5)


def test_headroom_comes_to_rest_where_a_drained_pod_would_take_it(world):
    world.build({"t4x4": 3}, WHOLE_CARDS, controllers=OVER_TIME)
    world.run("left", node=0, cpu="4")
    world.run("right", node=1, cpu="4")
    # The scheduler spreads, so an evicted pod would go to the empty node and not to the other pod's.
    world.start(config={"headroom": [{"pods": 1, "resources": {GPU: 4}}]}, scale_down=True)
    world.expect({"t4x4": 3}, bought=0, hold=45)


def test_headroom_moves_off_a_dear_node_and_is_never_missing(world):
    world.build({"l40sx4": 1, "t4": 0}, controllers=OVER_TIME)
    world.kubelets.boot_seconds = 20
    world.start(config={"headroom": [{"pods": 3, "resources": {GPU: 1, GPUMEM: 5000}}]}, scale_down=True)
    world.wait_for(lambda: world.kubelets.working - {*world.first_nodes}, "the cheap node")
    assert world.first_nodes[0] in world.cloud.machines
    assert not world.cordoned()
    world.expect({"l40sx4": 0, "t4": 1}, bought=1)


def test_small_nodes_are_merged_into_a_large_one(world):
    world.build({"t4": 4, "t4x4": 0}, controllers=OVER_TIME)
    world.run("model", 4, mem=12000, node=range(4))
    world.kubelets.stop_seconds = 5
    world.start(config=REPLACE, prices={"t4x4": 1.2}, flags=[THRESHOLD], scale_down=True)
    world.expect({"t4": 0, "t4x4": 1}, bought=1, evicted=4)
