"""Claims, which the real kube-scheduler allocates from the slices of a simulated driver."""

import pytest

from autoscaler_adapter.model.names import GPU_LABEL
from tests.e2e.autoscaler import UNNEEDED_SECONDS
from tests.e2e.cloud import running_moto
from tests.e2e.kubelets import NODES
from tests.e2e.shapes import GPU, HAMI
from tests.e2e.world import World, require_programs
from tests.support.control_plane import running_control_plane
from tests.support.dra import MIG, attribute, claim_template, device_class, exactly, from_template

pytestmark = pytest.mark.e2e

DRA = {"mode": "dra"}
CLAIMS = {"controllers": ["resourceclaim-controller"]}
BY_CLAIM = {"gpus": 0, **from_template()}


@pytest.fixture
def gates():
    return []


@pytest.fixture
def world(gates, tmp_path):
    """On a control plane of its own, as feature gates are fixed at its start."""
    require_programs()
    flags = [f"--feature-gates={gate}=true" for gate in gates]
    with running_control_plane(tmp_path, *flags) as plane, running_moto(tmp_path) as moto_url:
        world = World(plane, moto_url, tmp_path)
        yield world
        world.close()


def test_static_mig_goes_from_zero_to_the_exact_count_and_back(world):
    small = exactly(attribute("profile == '1g.5gb'"), of=MIG, count=4)
    on_one_card = {"matchAttribute": "gpu.nvidia.com/parentUUID"}
    world.plane.create(device_class(), device_class(MIG), claim_template(small, constraints=[on_one_card]))
    world.build({"a100x8": 0}, DRA | {"profile": "1g.5gb"}, **CLAIMS)
    world.kubelets.plugin_seconds = 5
    # A node has 56 instances, but each card of seven holds only one claim of four. With just 9, the second
    # node would be drained whenever kube-scheduler 1.34.3 gives a device out twice (kubernetes#136566).
    world.submit("instances", 13, **BY_CLAIM)
    world.start(scale_down=True)
    world.expect({"a100x8": 2}, bought=2)

    world.scale("instances", 0)
    world.expect({"a100x8": 0}, bought=2)


@pytest.mark.parametrize("gates", [["DRAExtendedResource"]], ids="".join)
def test_a_class_that_backs_the_extended_resource_is_detected_and_served(world):
    world.plane.create(device_class(extendedResourceName=GPU))
    world.build({"t4x4": 0}, DRA, **CLAIMS)
    world.kubelets.plugin_seconds = 5
    world.submit("old-style", 6)
    world.start(config={"sharing": {"mode": "auto"}}, scale_down=True)
    world.expect({"t4x4": 2}, bought=2)
    assert all("extendedResourceClaimStatus" in pod["status"] for pod in world.kubelets.pods)
    for node in world.client.list(NODES):
        assert GPU_LABEL not in node["metadata"]["labels"]
        assert GPU not in node["status"]["allocatable"]

    world.scale("old-style", 0)
    world.expect({"t4x4": 0}, bought=2)


def test_nodes_whose_slices_come_after_the_unneeded_time_are_kept_and_bought_once(world):
    world.plane.create(device_class(), claim_template())
    world.build({"t4x4": 0}, DRA, **CLAIMS)
    world.kubelets.plugin_seconds = 5 * UNNEEDED_SECONDS
    world.submit("cards", 6, **BY_CLAIM)
    world.start(scale_down=True)
    world.expect({"t4x4": 2}, bought=2)


def test_a_dra_pool_and_a_hami_pool_each_grow_for_their_own_pods(world):
    world.plane.create(device_class(), claim_template())
    world.build({"t4": 0, "t4x4": 0}, HAMI, own_sharing={"t4x4": DRA}, **CLAIMS)
    world.submit("halves", 4, mem=7000)
    world.submit("cards", 5, **BY_CLAIM)
    world.start(scale_down=True)
    world.expect({"t4": 2, "t4x4": 2}, bought=4)

    world.scale("halves", 0)
    world.expect({"t4": 0, "t4x4": 2}, bought=4, hold=5)


@pytest.mark.parametrize("gates", [["DRAConsumableCapacity"]], ids="".join)
def test_nodes_with_small_shares_are_merged_under_the_raised_threshold(world):
    world.plane.create(device_class(), claim_template(exactly(capacity={"memory": "1000Mi"})))
    world.build({"t4": 3}, DRA | {"consumableShares": "memory"}, **CLAIMS)
    for node, name in enumerate(("first", "second", "third")):
        world.run(name, node=node, **BY_CLAIM)
    world.start(flags=["--scale-down-utilization-threshold=1"], scale_down=True)
    world.expect({"t4": 1}, bought=0, evicted=2)
