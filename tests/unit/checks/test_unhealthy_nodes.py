import pytest

from tests.support.commands_in_files import (
    config,
    deployment,
    finding_ids,
    findings,
    hami_node,
    live_node,
    manifest,
    nvidia,
    scale_up,
)

HAMI, REGISTER = config("hami"), "hami.io/node-nvidia-register"
LONG_AGO = {"creationTimestamp": "2020-01-01T00:00:00Z"}


def with_slots(node, allocatable):
    node["status"]["allocatable"] = node["status"]["allocatable"] | nvidia(gpu=allocatable)
    return node


def with_dead_card(node):
    annotations = node["metadata"]["annotations"]
    annotations[REGISTER] = annotations[REGISTER].replace('"health": true, ', "", 1)
    return with_slots(node, 0)


def test_check_names_a_node_whose_card_is_unhealthy():
    (found,) = findings(manifest(), HAMI, with_dead_card(hami_node(**LONG_AGO)))
    assert (found["id"], found["subject"]) == ("node-unhealthy", "Node gpu-1")
    assert found["message"].startswith("its only card is unhealthy")


def test_unhealthy_slots_are_no_fault_of_the_template():
    node = with_slots(live_node(nvidia(gpu=4)), 2)
    assert finding_ids(manifest(), config("time-slicing", replicas=4), node) == ["node-unhealthy"]


@pytest.mark.parametrize("age", [LONG_AGO, {}])
@pytest.mark.parametrize("capacity", [10, 0])
def test_plan_does_not_count_an_old_node_with_no_slots_as_on_its_way(age, capacity):
    node = with_dead_card(hami_node(**age))
    node["status"]["capacity"] = node["status"]["capacity"] | nvidia(gpu=capacity)
    assert scale_up(manifest(), HAMI, node, deployment(nvidia(gpu=1, gpumem=9000))) == {"gpu": 1}
