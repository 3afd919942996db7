"""Clouds, machines and control planes that misbehave."""

import time

import pytest

from tests.e2e.kubelets import NODES
from tests.e2e.shapes import POOL_LABEL

pytestmark = pytest.mark.e2e

SHORT_PAUSE = {"failurePause": "20s"}


def test_a_pool_recovers_from_a_node_whose_device_plugin_is_broken(world):
    world.build({"t4": 0})
    world.kubelets.broken_plugins = 1
    world.submit("half", 2, mem=7000)
    world.start(config={"devicePluginTimeout": "15s", **SHORT_PAUSE}, scale_down=True)
    world.wait_for(lambda: world.bought() == 1, "the node that will be broken")
    world.scale("half", 0)
    world.expect({"t4": 0}, bought=1)

    world.scale("half", 2)
    world.expect({"t4": 1}, bought=2)


def test_a_waiting_pod_gets_a_second_node_when_the_first_shows_no_cards(world):
    world.build({"t4": 0})
    world.kubelets.broken_plugins = 1
    world.submit("half", 2, mem=7000)
    world.start(config={"devicePluginTimeout": "15s", **SHORT_PAUSE}, scale_down=True)
    world.wait_for(lambda: "capped: a launch failed" in world.adapter.output(), "the pause")
    assert world.bought() == 1
    world.expect({"t4": 1}, bought=2)


def test_late_cards_in_a_pool_with_its_own_options_do_not_stop_scaling(world):
    world.build({"t4": 0, "cpu": 0})
    world.kubelets.plugin_seconds = 3600
    # The autoscaler stops all scaling once more than three nodes, and 45% of all, are unready.
    world.submit("large", 5, mem=9000)
    world.start(options={"t4": {"scaleDownUnneededTime": "2h"}})
    world.wait_for(lambda: len(world.client.list(NODES)) == 5, "five nodes without cards", hold=6)

    world.submit("plain", gpus=0, nodeSelector={POOL_LABEL: "cpu"})
    world.wait_for(lambda: world.cloud.sizes["cpu"] == 1, "the other pool to grow", seconds=60)
    world.kubelets.plugin_seconds = 0
    world.expect({"t4": 5, "cpu": 1}, bought=6)


def test_a_sold_out_pool_gives_way_to_the_next(world):
    world.build({"t4": 0, "a10g": 0})
    world.cloud.sold_out.add("t4")
    world.submit("half", mem=7000)
    world.start()
    world.expect({"t4": 0, "a10g": 1}, bought=1)
    assert world.cloud.resizes.count(("t4", 1)) == 1


def test_a_pool_whose_machines_never_register_gives_way_to_the_next(world):
    world.build({"t4": 0, "a10g": 0})
    world.kubelets.never_register.add("t4")
    world.submit("half", mem=7000)
    world.start(flags=["--max-node-provision-time=25s"])
    world.expect({"t4": 0, "a10g": 1}, bought=2)


def test_a_size_that_lags_by_ten_seconds_buys_nothing_twice(world):
    world.build({"t4": 0})
    world.cloud.lag_seconds = 10
    world.submit("half", 4, mem=7000)
    world.start()
    world.expect({"t4": 2}, bought=2, hold=20)
    assert set(world.cloud.resizes) <= {("t4", 1), ("t4", 2)}


def test_an_adapter_killed_in_the_middle_of_a_scale_up_buys_nothing_twice(world):
    world.build({"t4": 0})
    world.kubelets.boot_seconds = 25
    world.submit("half", 6, mem=7000)
    world.start()
    world.wait_for(world.bought, "the scale-up to begin")
    world.kill_and_restart_adapter()
    world.expect({"t4": 3}, bought=3)


def test_a_minute_without_the_api_server_changes_nothing_and_scaling_then_goes_on(world):
    world.build({"t4x4": 2})
    world.run("four", 4, mem=9000, node=0)
    world.run("one", mem=9000, node=1)
    world.start(scale_down=True)
    world.expect({"t4x4": 2}, bought=0, hold=5)

    world.plane.stop_api_server()
    time.sleep(60)
    world.plane.start_api_server()
    assert world.cloud.resizes == []

    world.submit("more", 4, mem=9000)
    world.expect({"t4x4": 3}, bought=1, seconds=300)


def test_a_node_is_not_drained_while_the_autoscalers_cache_lacks_its_mark(world):
    world.build({"t4x4": 2})
    world.run("three", 3, mem=9000, node=0)
    world.run("one", mem=9000, node=1)
    world.start(scale_down=True, relayed=True, flags=["--scale-down-unneeded-time=30s"])
    world.wait_for(lambda: "is unneeded since" in world.autoscaler.output(), "a node to be found unneeded")

    world.relay.node_events.clear()
    world.run("fourth", mem=9000, node=0)
    world.expect({"t4x4": 2}, bought=0, hold=50)

    world.relay.node_events.set()
    world.scale("one", 0)
    world.expect({"t4x4": 1}, bought=0, hold=5)


def hold_up_the_only_nodes_removal(world):
    world.build({"t4": 1})
    world.cloud.throttled.add("TerminateInstanceInAutoScalingGroup")
    world.start(scale_down=True)
    world.wait_for(lambda: "cannot resize it now" in world.adapter.output(), "the removal to be held")


def test_a_pod_that_is_bound_while_the_cloud_holds_up_a_removal_keeps_its_machine(world):
    hold_up_the_only_nodes_removal(world)
    world.submit("late", gpus=0, nodeName=min(world.cloud.machines))
    world.wait_for(lambda: world.waiting() == 0, "the pod to run")
    world.cloud.throttled.clear()
    world.expect({"t4": 1}, bought=0)


def test_a_node_that_a_restarted_autoscaler_puts_back_into_service_keeps_its_machine(world):
    hold_up_the_only_nodes_removal(world)
    world.autoscaler.kill()
    world.autoscaler.start()
    world.wait_for(lambda: "back in service" in world.adapter.output(), "the removal to be dropped")
    world.submit("half", mem=7000)
    world.cloud.throttled.clear()
    world.expect({"t4": 1}, bought=0)
