"""Installs that differ from the shipped one."""

import pytest

from tests.e2e.shapes import HAMI

pytestmark = pytest.mark.e2e


def test_hamis_scheduler_under_the_name_in_config_gets_its_nodes(world):
    world.build({"t4x4": 0}, HAMI | {"schedulerName": "cards"}, scheduler_name="cards")
    world.submit("large", 6, mem=9000)
    world.start()
    world.expect({"t4x4": 2}, bought=2)


def test_hamis_scheduler_under_another_name_is_found_from_the_pods_that_it_placed(world):
    world.build({"t4x4": 1}, scheduler_name="cards")
    world.run("old", 4, mem=9000, node=0)
    world.submit("new", mem=9000)
    world.start()
    world.expect({"t4x4": 2}, bought=1)
    assert {pod["spec"]["schedulerName"] for pod in world.kubelets.pods} == {"cards"}


def test_a_startup_taint_neither_bars_a_pool_nor_buys_a_node_twice(world):
    key = "example.com/driver-not-ready"
    world.build({"t4x4": 0})
    world.kubelets.startup_taints = [{"key": key, "effect": "NoSchedule"}]
    world.kubelets.plugin_seconds = 15
    world.submit("large", 6, mem=9000)
    world.start(config={"startupTaints": [key]}, flags=[f"--startup-taint={key}"])
    world.expect({"t4x4": 2}, bought=2)


def test_pods_with_local_storage_move_when_the_autoscaler_may_evict_them(world):
    world.build({"t4": 2})
    for node, name in enumerate(("first", "second")):
        world.run(name, mem=4000, node=node, volumes=[{"name": "scratch", "emptyDir": {}}])
    flag = "--skip-nodes-with-local-storage=false"
    world.start(config={"skipNodesWithLocalStorage": False}, flags=[flag], scale_down=True)
    world.expect({"t4": 1}, bought=0, evicted=1)
