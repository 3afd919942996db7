import pytest

from adapter_providers.gcp.backend import InstanceGroupBackend
from adapter_providers.gcp.discovery import InstanceGroupSource
from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.model.config import Config, GcpSearch, PoolConfig
from autoscaler_adapter.model.pool import BackendSpec, MachineSpec, ScalingOptions
from autoscaler_adapter.model.taints import Taint
from autoscaler_adapter.quantity import MIB
from autoscaler_adapter.templates.layers import SharingLayers
from autoscaler_adapter.templates.resolve import resolve_pools
from autoscaler_adapter.wiring.backends import make_catalogue
from tests.support.fake_gcp import PROJECT, REGION, ZONES, regional, zonal

KUBE_ENV = """
KUBELET_KEY: c2VjcmV0
NODE_LABELS: unused=yes
AUTOSCALER_ENV_VARS: kube_reserved=cpu=60m;node_labels=team=vision,\
clusterautoscaler-nodetemplate-resources.b=3;\
node_taints=nvidia.com/gpu=present:NoSchedule,bare:NoExecute; extended_resources='example.com/a=2';\
arch=arm64;autoscaling_options=scaledownunneededtime=5m
"""


def source(gcp, **fields):
    search = GcpSearch(**{"name_prefix": "k8s-", "min_size": 1, "max_size": 5} | fields)
    return InstanceGroupSource(gcp.api, search)


def cards(count, kind="nvidia-tesla-t4"):
    return [{"acceleratorCount": count, "acceleratorType": kind}]


def metadata(kube_env):
    return {"items": [{"key": "kube-env", "value": kube_env}]}


def add_type(gcp, name, vcpus, l4s=0):
    built_in = [{"guestAcceleratorCount": l4s, "guestAcceleratorType": "nvidia-l4"}] if l4s else []
    gcp.machine_types[name] = {"guestCpus": vcpus, "memoryMb": 4096 * vcpus, "accelerators": built_in}


def flexible(*types):
    return {"instanceFlexibilityPolicy": {"instanceSelections": {"any": {"machineTypes": list(types)}}}}


@pytest.mark.parametrize(
    ("place", "names"),
    [
        ({}, ["k8s-a", "k8s-b", "k8s-far", "k8s-spread"]),
        ({"region": REGION}, ["k8s-a", "k8s-b", "k8s-spread"]),
        ({"zone": ZONES[1]}, ["k8s-b"]),
    ],
)
def test_groups_are_found_by_prefix_and_place(gcp, place, names):
    for ref in (
        zonal("k8s-a"),
        zonal("k8s-b", ZONES[1]),
        zonal("k8s-far", "us-east1-b"),
        regional("k8s-spread"),
    ):
        gcp.add_group(ref)
    gcp.add_group(zonal("not-k8s-a"))
    assert [pool.id for pool in source(gcp, **place).discover().pools] == names


def test_a_search_with_no_prefix_takes_nothing(gcp):
    with pytest.raises(RefusedError, match="every instance group"):
        source(gcp, name_prefix="").discover()


def test_the_template_gives_cards_disk_and_market_and_is_read_once(gcp):
    template = gcp.add_template(
        "t4",
        "n1-standard-8",
        place=f"regions/{REGION}",
        guestAccelerators=cards(2),
        scheduling={"provisioningModel": "SPOT"},
        disks=[
            {"initializeParams": {"diskSizeGb": "375"}},
            {"boot": True, "initializeParams": {"diskSizeGb": "80"}},
        ],
    )
    gcp.add_group(regional("k8s-t4"), template=template)
    search = source(gcp)
    for _ in range(2):
        (pool,) = search.discover().pools
    assert (pool.instance_type, pool.spot, pool.root_disk_gb) == ("n1-standard-8", True, 80)
    assert (pool.min_size, pool.max_size) == (1, 5)
    assert pool.machine == MachineSpec(gpu_count=2, gpu_type="nvidia-tesla-t4")
    assert pool.backend == BackendSpec("gcp-instance-group", "k8s-t4", region=REGION, project=PROJECT)
    assert gcp.faults.calls.count("instanceTemplates") == 1


def test_kube_env_gives_labels_taints_resources_and_options(gcp):
    gcp.add_group(
        zonal("k8s-a"), template=gcp.add_template("a", "t2a-standard-4", metadata=metadata(KUBE_ENV))
    )
    (pool,) = source(gcp).discover().pools
    assert pool.labels == {
        "team": "vision",
        "clusterautoscaler-nodetemplate-resources.b": "3",
        "kubernetes.io/arch": "arm64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "t2a-standard-4",
        "topology.gke.io/zone": ZONES[0],
        "topology.kubernetes.io/region": REGION,
        "topology.kubernetes.io/zone": ZONES[0],
    }
    assert pool.taints == (Taint("nvidia.com/gpu", "present"), Taint("bare", "", "NoExecute"))
    assert (pool.resources, pool.options) == (
        {"example.com/a": 2, "b": 3},
        ScalingOptions(unneeded_seconds=300),
    )


def test_the_groups_own_metadata_beats_the_templates_and_older_variables_work(gcp):
    own = {"properties": {"metadata": {"kube-env": "NODE_LABELS: team=audio\nNODE_TAINTS: a=b:NoSchedule"}}}
    gcp.add_group(
        zonal("k8s-a"), template=gcp.add_template("a", metadata=metadata(KUBE_ENV)), allInstancesConfig=own
    )
    (pool,) = source(gcp).discover().pools
    assert (pool.labels["team"], pool.taints) == ("audio", (Taint("a", "b"),))


def test_a_broken_kube_env_leaves_its_group_out_and_is_never_quoted(gcp, caplog):
    gcp.add_group(zonal("k8s-a"), template=gcp.add_template("a", metadata=metadata("KEY: 'c2VjcmV0")))
    gcp.add_group(zonal("k8s-b"))
    found = source(gcp).discover()
    assert ([pool.id for pool in found.pools], [note.pool for note in found.errors]) == (["k8s-b"], ["k8s-a"])
    assert "c2VjcmV0" not in repr(found) + caplog.text


def test_a_reply_that_lacks_a_figure_leaves_only_its_group_out(gcp):
    gcp.machine_types |= {"odd-1": {}, "odd-2": {}}
    gcp.add_group(zonal("k8s-a"), **flexible("odd-1", "odd-2"))
    gcp.add_group(zonal("k8s-b"))
    found = source(gcp).discover()
    assert ([pool.id for pool in found.pools], [note.pool for note in found.errors]) == (["k8s-b"], ["k8s-a"])


def test_groups_of_one_name_in_two_zones_are_both_left_out(gcp):
    for zone in ZONES:
        gcp.add_group(zonal("k8s-a", zone))
    found = source(gcp).discover()
    assert (found.pools, [note.code for note in found.errors]) == ((), ["group-name-clash"])


def test_a_flexible_group_is_as_small_as_its_smallest_type(gcp):
    add_type(gcp, "g2-standard-12", 12, l4s=1)
    add_type(gcp, "g2-standard-4", 4, l4s=1)
    gcp.add_group(zonal("k8s-l4"), **flexible("g2-standard-12", "g2-standard-4"))
    assert [pool.instance_type for pool in source(gcp).discover().pools] == ["g2-standard-4"]


@pytest.mark.parametrize("kind", ["flexible", "canary", "rebalancing"])
def test_a_group_that_cannot_be_served_safely_is_refused_found_or_named(gcp, kind):
    add_type(gcp, "g2-standard-4", 4, l4s=1)
    add_type(gcp, "g2-standard-24", 24, l4s=2)
    add_type(gcp, "n1-standard-4", 4)
    versions = [{"instanceTemplate": gcp.add_template(f"v{n}", guestAccelerators=cards(n))} for n in (1, 2)]
    fields, complaint = {
        "flexible": (flexible("g2-standard-4", "g2-standard-24"), "g2-standard-24 has 2 x nvidia-l4"),
        "canary": ({"versions": versions}, "has 2 x nvidia-tesla-t4"),
        "rebalancing": (
            {"updatePolicy": {"instanceRedistributionType": "PROACTIVE"}},
            "redistribution-type=NONE",
        ),
    }[kind]
    gcp.add_group(regional("k8s-a"), **fields)
    (note,) = source(gcp).discover().errors
    assert complaint in note.message
    named = InstanceGroupBackend(gcp.api, regional("k8s-a"))
    for call in (named.read, lambda: named.set_target(1)):
        with pytest.raises(RefusedError, match=complaint):
            call()
    assert not gcp.operations


@pytest.mark.parametrize(
    "kube_env",
    [
        "AUTOSCALER_ENV_VARS: kube_reserved=cpu=80m,memory=2Gi,ephemeral-storage=lots;os=linux",
        "KUBELET_TEST_ARGS: --v=2 --kube-reserved=cpu=80m,memory=2Gi --max-pods=110",
    ],
)
def test_kube_reserved_lowers_allocatable_unless_config_says_otherwise(gcp, kube_env):
    gcp.add_group(zonal("k8s-a"), template=gcp.add_template("a", metadata=metadata(kube_env)))
    specs = source(gcp).discover().pools
    for own, millicores in (({}, 3920), ({"cpu": 500}, 3500)):
        config = Config(pools={"k8s-a": PoolConfig(reserved=own)})
        (pool,) = resolve_pools(specs, config, make_catalogue(offline=True), SharingLayers()).pools
        node = pool.template
        assert node.allocatable["cpu"] == millicores
        assert node.capacity["memory"] - node.allocatable["memory"] == (2048 + 100) * MIB


@pytest.mark.parametrize(
    ("machine_type", "features", "millicores"),
    [
        ("n2-standard-8", {"threadsPerCore": 1}, 4000),
        ("n2-standard-8", {"threadsPerCore": 2}, None),
        ("n2-standard-8", {"visibleCoreCount": 3}, 6000),
        ("n2-standard-8", {"visibleCoreCount": 3, "threadsPerCore": 1}, 3000),
        ("t2d-standard-8", {"threadsPerCore": 1}, 8000),
    ],
)
def test_a_template_that_hides_threads_or_cores_has_fewer_cpus(gcp, machine_type, features, millicores):
    add_type(gcp, machine_type, 8)
    template = gcp.add_template("a", machine_type, advancedMachineFeatures=features)
    gcp.add_group(zonal("k8s-a"), template=template)
    (pool,) = source(gcp).discover().pools
    assert pool.resources.get("cpu") == millicores
