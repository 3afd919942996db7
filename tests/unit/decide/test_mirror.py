import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoscaler_adapter.decide.patches import AppliedState, applied_state
from autoscaler_adapter.model.cluster import Node
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.names import GPU, GPU_LABEL, WRITTEN_ANNOTATION
from autoscaler_adapter.model.sharing import SharingMode, SharingSettings
from tests.support.builders import GPUCORES, GPUMEM, PERCENTAGE, a_container, a_pool
from tests.support.tabletop import REGISTER, Tabletop, registration

PRIORITY = "nvidia.com/priority"
TOTALS = {GPUMEM: 15360, GPUCORES: 100, PERCENTAGE: 100}


@pytest.fixture
def top():
    top = Tabletop(a_pool("t4"))
    top.node("t4", "a")
    return top


def shown(top, name="a"):
    return {key: amount for key, amount in top.nodes[name].allocatable.items() if key in TOTALS}


def test_a_node_shows_its_true_totals_whatever_is_in_use_and_gets_them_once(top):
    top.pod("model", 4000, on="a")
    top.settle()
    assert (shown(top), [patch.on_status for patch in top.patches].count(True)) == (TOTALS, 1)
    assert top.nodes["a"].allocatable["nvidia.com/priority"] >= 10**6


def test_totals_come_from_the_nodes_own_cards(top):
    top.register("a", memory_mib=16384)
    top.loop()
    assert shown(top)[GPUMEM] == 16384


GREEDY = a_container(gpus=1, mem=1000, cores=250)


def test_what_the_kubelet_counts_beyond_the_booking_is_added_and_stays_for_a_replacement(top):
    top.loop()
    top.pod("refused", container=GREEDY, on="a")
    top.loop(3600)
    top.loop(3600)
    top.pods.clear()
    top.loop()
    top.settle(2, seconds=290)
    assert shown(top)[GPUCORES] == 100 + 150
    top.settle(2, seconds=290)
    assert shown(top) == TOTALS


@pytest.mark.parametrize("restart", [False, True])
def test_a_total_in_other_units_is_replaced_at_once(top, restart):
    top.loop()
    top.pools["t4"].pool = a_pool("t4", sharing=SharingSettings(SharingMode.HAMI, memory_factor=2))
    if restart:
        top.restart()
    top.loop()
    assert shown(top)[GPUMEM] == 7680


@pytest.mark.parametrize(
    ("container", "init"),
    [
        (a_container(gpus=1, mem=1000), (a_container(cpu=100),)),
        (replace(GREEDY, requests=FrozenMap({GPU: 1, PRIORITY: 1}), limits=FrozenMap({GPU: 1})), ()),
        (GREEDY, ()),
    ],
    ids=["plain init container", "priority", "cores above 100"],
)
def test_unbound_pods_that_come_and_go_patch_no_node(top, container, init):
    top.loop()
    top.patches.clear()
    for name in "xyz":
        top.pod(name, container=container, unschedulable=False)
        top.pods[name] = replace(top.pods[name], spec=replace(top.pods[name].spec, init_containers=init))
        top.loop()
    top.pods.clear()
    top.settle(seconds=600)
    assert top.patches == []


def test_a_running_pods_priority_changes_no_total(top):
    top.loop()
    plain = a_container(gpus=1, mem=1000)
    top.pod("model", container=replace(plain, requests=FrozenMap({**plain.requests, PRIORITY: 1})), on="a")
    top.loop()
    assert [patch.on_status for patch in top.patches].count(True) == 1


def test_a_new_node_has_room_for_the_excess_of_one_waiting_pod(top):
    top.pod("waiting", container=GREEDY, count=50, unschedulable=False)
    top.loop()
    assert shown(top)[GPUCORES] == 100 + 150


def test_only_the_node_that_hami_has_picked_is_raised_before_the_pod_binds(top):
    top.node("t4", "b")
    top.loop()
    top.pod("picked", container=GREEDY, on="a")
    top.pods["picked"] = replace(top.pods["picked"], node_name="")
    top.loop()
    assert (shown(top)[GPUCORES] >= 250, shown(top, "b")) == (True, TOTALS)


@pytest.mark.parametrize(
    ("cards", "memory_mib", "booked", "total"),
    [(3, 15360, 15000, 3 * 15360 + 15000), (4, 8000, 15000, 4 * 8000 + 7000), (4, 8000, 7000, 4 * 8000)],
    ids=["vanished", "shrunk", "shrunk and still enough"],
)
def test_bookings_on_a_card_that_has_vanished_or_shrunk_count_on_top(cards, memory_mib, booked, total):
    top = Tabletop(a_pool("t4", cards=4))
    top.node("t4", "a")
    top.pod("model", booked)
    top.bind("model", "a", card=3)
    top.annotate("a", {REGISTER: registration("a", cards, top.pools["t4"].pool.gpus.model, memory_mib)})
    top.loop()
    assert shown(top)[GPUMEM] == total


def test_a_total_is_never_below_what_the_nodes_pods_request(top):
    top.pod("model", 7000, count=2, on="a")
    top.register("a", memory_mib=8000)
    top.loop()
    assert shown(top)[GPUMEM] == 14000


def test_a_recreated_machine_loses_its_zeros_and_gets_totals_back_with_its_cards(top):
    top.loop()
    top.advertise("a", dict.fromkeys([GPU, *TOTALS], 0))
    top.annotate("a", {REGISTER: None})
    top.loop()
    assert shown(top) == {}
    top.register("a")
    top.loop()
    assert shown(top) == TOTALS


@pytest.mark.parametrize("owned_from_the_start", [True, False])
def test_a_name_that_a_device_plugin_owns_is_left_alone(top, owned_from_the_start):
    if not owned_from_the_start:
        top.loop()
    top.advertise("a", {GPUMEM: 7680})
    top.settle()
    assert shown(top) == TOTALS | {GPUMEM: 7680}
    assert GPUMEM not in applied_state(top.nodes["a"]).resources


def test_a_node_of_no_pool_is_not_touched(top):
    foreign = replace(top.nodes["a"], name="b", provider_id="b", labels=FrozenMap())
    top.nodes["b"] = foreign
    top.loop()
    assert top.nodes["b"] is foreign


def test_the_gpu_label_goes_only_on_nodes_that_will_show_the_gpu_resource():
    renamed = SharingSettings(SharingMode.HAMI, resource_count_name="example.com/vgpu")
    top = Tabletop(a_pool("t4"), a_pool("renamed", sharing=renamed), a_pool("cpu", cards=0))
    for pool in top.pools:
        top.node(pool, pool, cards=False, age=0)
    top.loop()
    assert [name for name, node in top.nodes.items() if GPU_LABEL in node.labels] == ["t4"]


def configure(top, **changes):
    top.settings = replace(top.settings, config=replace(top.settings.config, **changes))


def test_switching_the_mirror_off_takes_the_totals_back_at_once_and_leaves_the_label(top):
    before = top.nodes["a"]
    top.loop()
    configure(top, mirror=False)
    top.loop()
    assert (top.nodes["a"].capacity, top.nodes["a"].allocatable) == (before.capacity, before.allocatable)
    assert GPU_LABEL in top.nodes["a"].labels
    configure(top, steering=False, guard=False)
    top.loop()
    assert top.nodes["a"] == before


def test_without_the_mirror_a_node_that_waits_for_its_cards_gets_the_label():
    top = Tabletop(a_pool("t4"), mirror=False)
    top.node("t4", "a", cards=False, age=0)
    top.loop()
    assert GPU_LABEL in top.nodes["a"].labels
    assert not any(patch.on_status for patch in top.patches)


@pytest.mark.parametrize("record", ['{"version":2}', "{", "[]", '{"version":1,"resources":{"a/b":"1"}}'])
def test_a_node_whose_record_cannot_be_read_is_left_alone_and_the_others_are_not(top, record):
    top.annotate("a", {WRITTEN_ANNOTATION: record})
    top.node("t4", "b")
    top.loop()
    assert (shown(top), shown(top, "b"), top.core.desired_nodes.unreadable) == ({}, TOTALS, ["a"])


def read(text):
    return applied_state(Node("a", annotations=FrozenMap({WRITTEN_ANNOTATION: text})))


def test_version_1_of_the_record_opens_whole():
    text = (
        '{"version":1,"resources":{"nvidia.com/gpumem":15360},"gpuLabel":"T4","keep":"full",'
        '"idleTaint":true,"cordon":true}'
    )
    assert read(text) == AppliedState(FrozenMap({GPUMEM: 15360}), "T4", "full", True, True)
    assert read(text).encode() == text


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["cpu", "a/b"]), inner),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(["resources", "gpuLabel", "keep", "idleTaint", "cordon"]), anything))
def test_no_record_raises_or_claims_a_resource_of_the_kubelet(fields):
    written = read(json.dumps({"version": 1} | fields))
    assert written is None or "cpu" not in written.resources
