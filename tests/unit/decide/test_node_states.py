import pytest

from autoscaler_adapter.model.pool import BackendSpec
from tests.support.builders import a_pool
from tests.support.tabletop import REGISTER, Tabletop


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize("loops_before_it_goes", [1, 8], ids=["booting", "broken"])
def test_a_node_that_outlives_its_machine_is_no_room_and_no_arrival(loops_before_it_goes, restarted):
    top = Tabletop(a_pool("t4"), device_plugin_timeout_seconds=40)
    top.pools["t4"].backoff.first_seconds = 1
    top.node("t4", "ghost", cards=False, age=0)
    top.settle(loops_before_it_goes)
    top.pools["t4"].delete(["ghost"])
    top.change("ghost", ready=False)
    if restarted:
        top.restart()
    top.pod("model", 7000)
    assert [(top.loop(answer=True), top.states()["t4"].target)[1] for _ in range(9)] == [1] * 9


def test_a_young_node_that_ran_pods_is_not_taken_for_booting_after_a_restart():
    top = Tabletop(a_pool("t4"))
    top.node("t4", "a", age=300)
    top.pod("running", 15000, on="a")
    top.annotate("a", {REGISTER: None})
    top.pod("model", 7000)
    assert (top.loop(), top.kept()) == ({"t4": (2, 2)}, {"a"})


def test_an_old_nodes_larger_card_does_not_buy_smaller_ones_again_and_again():
    top = Tabletop(a_pool("t4"))
    top.node("t4", "old")
    top.register("old", memory_mib=16384)
    top.pod("running", 16000, on="old")
    top.pod("model", 16000)
    top.settle(2, answer=True)
    top.node("t4", "new", age=0)
    top.loop()
    top.remove("new")
    assert top.settle(20, answer=True) == {"t4": (0, 1)}


@pytest.mark.parametrize(("backend", "touched"), [("aws-asg", False), ("simulated", True)])
def test_labelled_nodes_that_the_back_end_does_not_list_cancel_no_launch(backend, touched):
    top = Tabletop(a_pool("t4", backend=BackendSpec(backend)))
    for name in "abc":
        top.node("t4", name)
        top.pod(f"on-{name}", 15000, on=name)
    top.pools["t4"].backend.machines, top.pools["t4"].backend.target = [], 0
    top.pod("model", 7000)
    top.settle(8, answer=True)
    assert (top.states()["t4"].target, bool(top.patches)) == (1, touched)
