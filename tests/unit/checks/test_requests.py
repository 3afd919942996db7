import pytest

from tests.support.commands_in_files import (
    config,
    deployment,
    finding_ids,
    findings,
    hami_node,
    manifest,
    nvidia,
    pool,
    vgpu,
)
from tests.support.documents import pod_document

HAMI, OLD_HAMI = (manifest(), config("hami")), (manifest(), config("hami", version="2.8"))
VOLCANO = manifest(), config("volcano")
SHARE = nvidia(gpu=1, gpumem=4096)
NO_CONTROL = {"env": [{"name": "CUDA_DISABLE_CONTROL", "value": "true"}]}


@pytest.mark.parametrize(
    ("percent", "ids"), [(0, ["percentage-zero"]), (1, []), (100, []), (101, ["percentage-above-100"])]
)
def test_a_percentage_lies_between_1_and_100_in_any_container(percent, ids):
    limits = nvidia(gpu=1, gpumem_percentage=percent)
    assert finding_ids(*HAMI, deployment(limits)) == ids
    init = [{"name": "warm", "resources": {"limits": limits}}]
    assert finding_ids(*OLD_HAMI, deployment(SHARE, initContainers=init)) == ids
    assert (
        finding_ids(*VOLCANO, deployment(vgpu(number=1, memory_percentage=percent), schedulerName="v")) == ids
    )


def test_a_percentage_of_0_is_an_error_where_it_books_nothing():
    app = deployment(nvidia(gpu=1, gpumem_percentage=0))
    assert [findings(*setup, app)[0]["level"] for setup in (OLD_HAMI, HAMI)] == ["error", "warning"]


@pytest.mark.parametrize(("written", "meant"), [("4Gi", 4096), ("512Mi", 512), ("1M", 1)])
def test_memory_in_bytes_is_reported_once_with_the_number_to_write(written, meant):
    (found,) = findings(*HAMI, deployment(nvidia(gpu=1, gpumem=written), replicas=50))
    assert (found["id"], found["subject"]) == ("memory-in-bytes", "Deployment default/app")
    assert f"write {meant}," in found["message"]


@pytest.mark.parametrize(("written", "ids"), [("4k", []), ("4Ki", []), ("999999", ["pod-fits-no-pool"])])
def test_a_smaller_figure_is_taken_as_mib(written, ids):
    assert finding_ids(*HAMI, deployment(nvidia(gpu=1, gpumem=written))) == ids


def test_renamed_resources_and_the_factor_are_followed():
    renamed = config("hami", resourceMemoryName="x.io/memory", memoryFactor=1024)
    (found,) = findings(manifest(), renamed, deployment({"x.io/memory": "4Gi"}))
    assert "x.io/memory" in found["message"]
    assert "write 4," in found["message"]


@pytest.mark.parametrize(
    ("limits", "ids"),
    [
        (nvidia(gpu=1), ["whole-card"]),
        (nvidia(gpu=1, gpucores=99), ["whole-card"]),
        (nvidia(gpucores=30), ["whole-card"]),
        (nvidia(gpu=1, gpucores=100), []),
        (nvidia(gpu=1, gpumem_percentage=100), []),
        (SHARE, []),
    ],
)
def test_a_pod_that_names_no_memory_takes_a_whole_card(limits, ids):
    assert finding_ids(*HAMI, deployment(limits)) == ids


def test_the_cores_that_the_webhook_added_do_not_say_that_the_card_is_meant():
    dumped = pod_document(limits=nvidia(gpu=1, gpucores=100), metadata={"uid": "1"})
    assert finding_ids(*HAMI, dumped) == ["whole-card"]


def test_a_plain_gpu_is_fine_with_a_default_memory_or_a_pool_of_whole_cards():
    app = deployment(nvidia(gpu=1))
    assert finding_ids(manifest(), config("hami", defaultMemory=2000), app) == []
    both = config("hami", {"pools": {"whole": {"sharing": {"mode": "none"}}}})
    two_pools = manifest(pool(), pool("whole", labels={}))
    assert finding_ids(two_pools, both, app) == []
    assert finding_ids(two_pools, both, deployment(nvidia(gpu=1), nodeSelector={"gpu": "on"})) == [
        "whole-card"
    ]


@pytest.mark.parametrize(("cores", "ids"), [(99, ["cuda-control-disabled"]), (100, [])])
def test_control_may_be_disabled_only_on_a_card_of_ones_own(cores, ids):
    assert finding_ids(*HAMI, deployment(SHARE | nvidia(gpucores=cores), container=NO_CONTROL)) == ids


def test_100_cores_do_not_keep_others_off_an_oversold_card():
    app = deployment(SHARE | nvidia(gpucores=100), container=NO_CONTROL)
    assert finding_ids(manifest(), config("hami", deviceCoreScaling=2), app) == ["cuda-control-disabled"]


def test_control_means_nothing_without_a_shared_card():
    assert finding_ids(*HAMI, deployment({}, container=NO_CONTROL)) == []
    assert finding_ids(manifest(), deployment(nvidia(gpu=1), container=NO_CONTROL)) == []


@pytest.mark.parametrize(
    ("image", "limits", "on_2_8", "on_2_10"),
    [
        ("python:3.12-alpine3.20", SHARE, True, True),
        ("alpine", nvidia(gpu=1, gpumem_percentage=100), False, False),
        ("alpine.example.com/alpine-team/model:1", SHARE, False, False),
        ("nvidia/cuda:12.6.0-base-ubuntu24.04", SHARE, True, False),
        ("nvidia/cuda:12.4.0-base-ubuntu22.04", SHARE, False, False),
        ("ubuntu:jammy", SHARE | nvidia(gpucores=30), True, False),
        ("nvidia/cuda:12.4.0-base-ubuntu20.04", SHARE | nvidia(gpucores=30), False, False),
    ],
)
def test_an_image_is_suspect_only_for_a_limit_that_the_pod_sets(image, limits, on_2_8, on_2_10):
    for setup, expected in ((OLD_HAMI, on_2_8), (HAMI, on_2_10)):
        found = findings(*setup, deployment(limits, container={"image": image}))
        assert [(each["id"], each["level"]) for each in found] == [
            ("limit-not-enforced", "warning")
        ] * expected
        assert all("judged only from its image's name" in each["message"] for each in found)


def test_volcanos_resources_need_its_scheduler():
    assert finding_ids(*VOLCANO, deployment(vgpu(memory=100))) == ["volcano-scheduler-name"]
    assert finding_ids(*VOLCANO, deployment(vgpu(memory=100), schedulerName="volcano")) == []


@pytest.mark.parametrize(
    ("slots", "stated", "ids"),
    [
        (1, {}, []),
        (2, {}, ["pod-fits-no-pool"]),
        (2, {"failRequestsGreaterThanOne": False}, []),
        (2, {"failRequestsGreaterThanOne": True}, ["pod-fits-no-pool"]),
    ],
)
def test_more_than_one_mps_slot_depends_on_the_plugin(slots, stated, ids):
    assert finding_ids(manifest(), config("mps", replicas=8, **stated), deployment(nvidia(gpu=slots))) == ids


def test_a_pod_larger_than_every_card_is_an_error_with_the_figures():
    assert findings(*HAMI, deployment(nvidia(gpu=1, gpumem=15360), replicas=500)) == []
    (found,) = findings(*HAMI, deployment(nvidia(gpu=1, gpumem=15361), replicas=500))
    assert (found["id"], found["level"]) == ("pod-fits-no-pool", "error")
    assert "15361" in found["message"]
    assert "15360" in found["message"]


def test_a_pod_that_a_node_of_no_pool_can_hold_is_fine():
    node = hami_node(memory_mib=46068, labels={"claudie.io/nodepool": "static"})
    assert findings(*HAMI, node, deployment(nvidia(gpu=1, gpumem=40000))) == []


def test_a_pod_without_a_gpu_is_reported_only_for_its_size():
    assert finding_ids(*HAMI, deployment({"cpu": "1"}, nodeSelector={"role": "control"})) == []
    assert [each["level"] for each in findings(*HAMI, deployment({"cpu": "64"}))] == ["warning"]


def test_a_resource_of_a_system_that_is_not_in_use_fits_no_pool():
    assert finding_ids(manifest(), deployment(nvidia(gpumem=100))) == ["pod-fits-no-pool"]


def test_the_pods_of_one_deployment_are_reported_as_that_deployment():
    owner = {"kind": "ReplicaSet", "name": "llm-5d9c7", "controller": True}
    metadata = {"labels": {"pod-template-hash": "5d9c7"}, "ownerReferences": [owner]}
    pods = [pod_document(f"llm-5d9c7-{n}", nvidia(gpu=1), metadata) for n in range(3)]
    assert [each["subject"] for each in findings(*HAMI, *pods)] == ["Deployment default/llm"]
