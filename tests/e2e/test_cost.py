"""Replacement, the taint on wasteful nodes, and headroom."""

import pytest

from autoscaler_adapter.model.names import IDLE_TAINT, WRITTEN_ANNOTATION
from tests.e2e.kubelets import NODES
from tests.e2e.shapes import GPU, GPUMEM

pytestmark = pytest.mark.e2e

REPLACE = {"consolidation": {"replace": True, "evictionCost": 0}}
THRESHOLD = "--scale-down-gpu-utilization-threshold=1"


def tainted(world):
    return [
        node["metadata"]["name"]
        for node in world.client.list(NODES)
        if any(taint["key"] == IDLE_TAINT for taint in node["spec"].get("taints", ()))
    ]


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
    world.wait_for(lambda: world.bought() and tainted(world), "the replacement to begin")
    world.wait_for(lambda: any("no room has come" in each for each in world.events()), "its undoing")
    world.expect({"a10g": 1, "t4": 0}, bought=1)
    (node,) = world.client.list(NODES)
    assert not tainted(world)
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
