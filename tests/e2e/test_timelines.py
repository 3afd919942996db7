"""Pods that stop slowly, finish, roll and preempt, while nodes leave to save money."""

import pytest

from tests.e2e.shapes import WHOLE_CARDS
from tests.e2e.test_cost import REPLACE, THRESHOLD
from tests.e2e.world import OVER_TIME

pytestmark = pytest.mark.e2e

PINNED = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
REPLACING = {"config": REPLACE, "flags": [THRESHOLD], "scale_down": True}
EITHER_WAY = pytest.mark.parametrize(
    "settings", [{"scale_down": True}, REPLACING], ids=["default", "replace"]
)


def add_priority_class(world):
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    world.plane.create(kind | {"metadata": {"name": "serving"}, "value": 500})


def roll(world, name):
    """Updates a DaemonSet, and waits until each node has its new pod."""
    world.wait_for(lambda: world.nodes_of(name) == world.kubelets.working, f"{name} to run")
    nodes, old = world.nodes_of(name), {pod["metadata"]["uid"] for pod in world.pods_of(name)}
    world.roll(name)
    world.wait_for(
        lambda: (
            {p["spec"]["nodeName"] for p in world.pods_of(name) if p["metadata"]["uid"] not in old} == nodes
        ),
        "the update",
        seconds=30,
    )


def test_the_new_node_stays_for_a_pod_that_takes_long_to_stop(world):
    world.build({"a10g": 1, "t4": 0}, controllers=OVER_TIME)
    world.run("index", kind="StatefulSet", mem=11000, node=0)
    world.kubelets.stop_seconds = 25
    world.start(**REPLACING)
    world.expect({"a10g": 0, "t4": 1}, bought=1, evicted=1)


def test_two_underused_nodes_do_not_swap_their_slow_pods(world):
    world.build({"a10g": 2}, controllers=OVER_TIME)
    world.run("left", kind="StatefulSet", mem=6000, node=0)
    world.run("right", kind="Job", mem=6000, node=1)
    world.kubelets.stop_seconds = 25
    world.start(scale_down=True)
    world.expect({"a10g": 1}, bought=0, evicted=1)


@EITHER_WAY
def test_a_job_beside_a_lone_pod_on_a_large_node_finishes_there(world, settings):
    world.build({"l40sx4": 1, "t4": 0}, controllers=OVER_TIME)
    world.run("chat", mem=40000, annotations=PINNED, node=0)
    world.start(**settings)
    world.expect({"l40sx4": 1, "t4": 0}, bought=0, hold=10)
    world.submit("tune", 2, kind="Job", mem=5000, seconds=25)
    world.wait_for(lambda: len(world.pods_of("tune", "Succeeded")) == 2, "the Job", seconds=60)
    world.expect({"l40sx4": 1, "t4": 0}, bought=0, hold=0)


def test_a_daemonset_rolls_over_a_node_in_use_and_one_that_is_closed_for_its_replacement(world):
    world.build({"a10g": 2, "t4": 0}, controllers=OVER_TIME)
    world.run("chat", mem=20000, node=0)
    world.run("model", mem=13000, node=1)
    world.submit("exporter", kind="DaemonSet", gpus=0, cpu="50m")
    world.kubelets.boot_seconds = 3600
    world.start(**REPLACING)
    world.wait_for(lambda: world.bought() and world.cordoned(), "the replacement to begin", hold=3)
    roll(world, "exporter")
    assert world.cordoned() == {world.first_nodes[1]}

    world.kubelets.boot_seconds = 0
    world.wait_for(lambda: world.cloud.sizes == {"a10g": 1, "t4": 1} and not world.waiting(), "its end")
    assert world.bought() == 1
    assert [name[:5] for name in world.kubelets.evicted.values() if "exporter" not in name] == ["model"]


def test_an_urgent_pod_preempts_on_the_only_node_that_holds_it(world):
    world.build({"l40sx4": 1}, WHOLE_CARDS, max_size=1, controllers=OVER_TIME)
    add_priority_class(world)
    world.run("sweep", kind="Job", gpus=2, node=0)
    world.start(scale_down=True)
    world.expect({"l40sx4": 1}, bought=0, hold=10)
    world.submit("chat", gpus=3, priorityClassName="serving")
    world.expect({"l40sx4": 1}, bought=0, evicted=1, waiting=1, hold=10, seconds=40)
    assert world.pods_of("chat")


def test_an_urgent_pod_preempts_on_a_node_that_was_closed_for_its_replacement(world):
    world.build({"t4x4": 1, "t4": 0}, WHOLE_CARDS, max_size=1, controllers=OVER_TIME)
    world.run("model", node=0)
    world.kubelets.boot_seconds = 3600
    world.start(**REPLACING)
    world.wait_for(lambda: world.bought() and world.cordoned(), "the replacement to begin")
    add_priority_class(world)
    world.submit("chat", gpus=4, priorityClassName="serving")
    world.wait_for(lambda: world.pods_of("chat"), "the preemption", seconds=40)
    world.kubelets.boot_seconds = 0
    world.expect({"t4x4": 1, "t4": 1}, bought=1, evicted=1)


@EITHER_WAY
def test_an_urgent_pod_preempts_nothing_while_a_dear_node_has_free_cards(world, settings):
    world.build({"l40sx4": 1, "t4": 1}, WHOLE_CARDS, controllers=OVER_TIME)
    add_priority_class(world)
    world.run("model", node=0)
    world.run("sweep", kind="Job", annotations=PINNED, node=1)
    world.kubelets.boot_seconds = 3600
    world.start(**settings)
    bought = int(settings is REPLACING)
    world.expect({"l40sx4": 1, "t4": 1 + bought}, bought=bought, hold=10)
    world.submit("chat", annotations=PINNED, priorityClassName="serving")
    world.wait_for(lambda: world.pods_of("chat"), "the urgent pod", seconds=30, hold=5)
    assert world.nodes_of("chat") == {world.first_nodes[0]}
    assert not world.kubelets.evicted


def test_no_pod_is_moved_twice_as_three_nodes_become_one(world):
    world.build({"t4x4": 3}, WHOLE_CARDS, controllers=OVER_TIME)
    # The scheduler spreads, and the node that stays is the one with the most CPU in use.
    world.run("chat", cpu="10", annotations=PINNED, node=0)
    world.run("left", node=1)
    world.run("right", kind="StatefulSet", node=2)
    world.kubelets.stop_seconds = 6
    world.start(scale_down=True)
    world.expect({"t4x4": 1}, bought=0, evicted=2, hold=8)
