import pytest

from tests.e2e.kubelets import NODES

pytestmark = pytest.mark.e2e


def test_a_pool_goes_to_one_node_to_none_and_to_one_again(world):
    world.build({"t4": 0})
    world.submit("half", 2, mem=7000)
    world.start(scale_down=True)
    world.expect({"t4": 1}, bought=1)

    world.scale("half", 0)
    world.expect({"t4": 0}, bought=1)

    world.scale("half", 2)
    world.expect({"t4": 1}, bought=2)


def test_an_idle_node_goes_although_a_pod_that_fits_no_card_waits(world):
    world.build({"t4x4": 1})
    world.submit("huge", mem=20000)
    world.start(scale_down=True)
    world.expect({"t4x4": 0}, bought=0, waiting=1)


def test_an_empty_node_goes_and_the_full_one_that_could_move_to_it_stays(world):
    world.build({"t4": 2})
    world.run("half", 2, mem=7000, node=0)
    world.start(scale_down=True)
    world.expect({"t4": 1}, bought=0)


def test_a_node_that_a_user_marked_to_keep_stays(world):
    world.build({"t4": 2})
    kept = min(world.cloud.machines)
    world.client.patch(f"{NODES}/{kept}", {"metadata": {"annotations": {"autoscaler-adapter/keep": "true"}}})
    world.start(scale_down=True)
    world.expect({"t4": 1}, bought=0)
    assert list(world.cloud.machines) == [kept]
