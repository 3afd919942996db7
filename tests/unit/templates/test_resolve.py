import csv

import pytest

from autoscaler_adapter.model.config import Config, PoolConfig
from autoscaler_adapter.model.names import GPU, GPU_LABEL, POOL_LABEL
from autoscaler_adapter.model.pool import Account, MachineSpec, ScalingOptions
from autoscaler_adapter.model.sharing import SharingMode
from autoscaler_adapter.model.taints import Taint
from autoscaler_adapter.quantity import GIB, MIB
from autoscaler_adapter.templates.host import memory_capacity_mib
from autoscaler_adapter.templates.layers import SharingLayers
from autoscaler_adapter.templates.resolve import resolve_pools
from autoscaler_adapter.wiring.backends import make_catalogue
from autoscaler_adapter.wiring.pools import PoolResolver, Sources
from tests.support.builders import GPUCORES, GPUMEM, a_pool_spec
from tests.support.input_files import a_config, a_dynamic_pool, a_manifest, hamis_config_map
from tests.support.shared import DATA, needs_shared_data

CATALOGUE = make_catalogue(offline=True)
BUNDLED_CLOUDS = ("aws", "azure", "cloudrift", "exoscale", "gcp", "hetzner", "oci", "ovh", "verda")


@pytest.fixture
def resolve(folder):
    def run(config=None, sharing=None, **pool):
        settings = a_config(sharing=sharing or {"mode": "hami"}, pools={"gpu": config})
        return folder.resolve(a_manifest(a_dynamic_pool(**pool)), settings)

    return run


def discovered(mode=SharingMode.HAMI, config=None, **fields):
    spec = a_pool_spec(**{"root_disk_gb": 50} | fields)
    return resolve_pools([spec], config or Config(), CATALOGUE, SharingLayers(option=mode))


def totals(resolution):
    [pool] = resolution.pools
    return tuple(pool.template.allocatable.get(name) for name in (GPU, GPUMEM, GPUCORES))


def codes(notes):
    return [note.code for note in notes]


def test_four_t4s_under_hamis_defaults(resolve):
    resolution = resolve()
    assert totals(resolution) == (40, 61440, 400)
    assert not resolution.warnings
    labels = resolution.pools[0].template.labels
    assert (labels["nvidia.com/gpu.product"], labels["nvidia.com/gpu.memory"]) == ("Tesla-T4", "15360")
    assert labels[GPU_LABEL] == "T4"


def test_the_manifests_count_beats_the_catalogues_with_a_warning(resolve):
    resolution = resolve(machineSpec={"nvidiaGpu": 2})
    assert totals(resolution) == (20, 30720, 200)
    assert codes(resolution.warnings) == ["override-contradicts-catalogue"]
    assert resolution.pools[0].origins["gpu count"] == "machineSpec"


def test_config_beats_the_manifest_and_the_table_of_cards(resolve):
    config = {"gpu": {"count": 1, "memoryMiB": 15000}}
    assert totals(resolve(config, machineSpec={"nvidiaGpu": 2})) == (10, 15000, 100)
    assert totals(resolve({"gpu": {"count": 0}})) == (None, None, None)


def test_scalings_the_factor_and_renamed_resources_reach_the_template(resolve):
    sharing = {"mode": "hami", "deviceSplitCount": 3, "deviceMemoryScaling": 1.5, "deviceCoreScaling": 1.15}
    assert totals(resolve(sharing=sharing | {"memoryFactor": 10})) == (12, 9216, 456)
    [pool] = resolve(sharing=sharing | {"resourceCountName": "example.com/vgpu"}).pools
    assert pool.template.capacity["example.com/vgpu"] == 12
    assert GPU not in pool.template.capacity
    assert GPU_LABEL not in pool.template.labels


@pytest.mark.parametrize(
    ("cloud", "type"), [("aws", "inf2.xlarge"), ("aws", "g4ad.xlarge"), ("azure", "Standard_NV4as_v4")]
)
def test_other_vendors_accelerators_are_no_gpus(resolve, cloud, type):
    [pool] = resolve(cloud=cloud, type=type).pools
    assert pool.gpus is None
    assert not [name for name in (*pool.template.capacity, *pool.template.labels) if "gpu" in name]


def test_cards_attached_to_an_n1_contradict_nothing(resolve):
    machine = {"nvidiaGpuCount": 2, "nvidiaGpuType": "nvidia-tesla-t4"}
    resolution = resolve(cloud="gcp", type="n1-standard-8", machineSpec=machine)
    assert totals(resolution) == (20, 30720, 200)
    assert not resolution.warnings


@pytest.mark.parametrize(
    ("type", "model", "mib"), [("g6f.large", "L4", 3072), ("p4de.24xlarge", "A100", 81920)]
)
def test_a_general_name_for_the_types_own_card_keeps_its_memory(resolve, type, model, mib):
    resolution = resolve({"gpu": {"model": model}}, type=type, machineSpec={"nvidiaGpuType": model})
    assert resolution.pools[0].gpus.model.memory_mib == mib
    assert not resolution.warnings


def test_with_unknown_card_memory_a_pool_keeps_its_count(resolve):
    resolution = resolve(cloud="hetzner", type="cpx22", machineSpec={"nvidiaGpu": 1})
    assert totals(resolution) == (10, None, 100)
    [warning] = [note for note in resolution.warnings if note.code == "gpu-memory-unknown"]
    assert "pools.gpu.gpu.memoryMiB" in warning.message


def test_a_card_with_no_count_is_not_guessed(resolve):
    assert codes(resolve({"gpu": {"model": "T4"}}, type="m5.large").errors) == ["gpu-count-unknown"]


def test_an_unknown_type_leaves_out_only_its_own_pool(folder):
    resolution = folder.resolve(a_manifest(a_dynamic_pool("odd", type="g4dn.huge"), a_dynamic_pool()))
    assert [pool.id for pool in resolution.pools] == ["gpu"]
    assert codes(resolution.errors) == ["size-unknown"]
    assert "machineSpec.cpuCount" in resolution.errors[0].message


def test_machine_spec_sizes_a_pool_on_any_other_provider(resolve):
    machine = {"cpuCount": 8, "memory": 32, "nvidiaGpuCount": 1, "nvidiaGpuType": "L4"}
    resolution = resolve(cloud="ovh", type="unlisted", machineSpec=machine)
    [pool] = resolution.pools
    assert totals(resolution) == (10, 23034, 100)
    assert (pool.template.capacity["cpu"], pool.template.capacity["memory"]) == (8000, 30398 * MIB)
    assert codes(resolution.warnings) == ["root-disk-unknown"]
    assert pool.price_per_hour == pytest.approx(8 * 0.033 + 29.69 * 0.0045 + 22.49 * 0.03, abs=0.001)
    assert "estimate" in pool.origins["price"]


def test_on_vastai_the_cards_memory_is_not_taken_for_the_hosts(resolve):
    resolution = resolve(cloud="vastai", type="amd64", machineSpec={"cpuCount": 1, "memory": 4096})
    assert codes(resolution.errors) == ["size-unknown"]


def test_machine_spec_resizes_a_flexible_shape_and_no_fixed_one(resolve):
    machine = {"cpuCount": 2, "memory": 8}
    flexible = resolve(cloud="oci", type="VM.Standard.E4.Flex", machineSpec=machine)
    assert (flexible.pools[0].template.capacity["cpu"], flexible.warnings) == (4000, ())
    fixed = resolve(machineSpec=machine)
    assert fixed.pools[0].template.capacity["cpu"] == 48_000
    assert codes(fixed.warnings) == ["machine-spec-ignored"]


def test_config_shapes_the_node(resolve):
    config = {
        "vcpus": 24,
        "maxPods": 58,
        "rootDiskGB": 200,
        "labels": {"Team": "ML"},
        "taints": [{"key": "gpu", "effect": "NoSchedule"}],
        "reserved": {"cpu": "500m", "memory": "1Gi", "ephemeral-storage": "2Gi"},
        "extraResources": {"example.com/nic": 2, "hugepages-2Mi": "2Gi"},
    }
    node = resolve(config).pools[0].template
    assert node.capacity["memory"] - node.allocatable["memory"] == 3 * GIB + 100 * MIB
    assert (node.allocatable["cpu"], node.allocatable["pods"]) == (23_500, 58)
    assert (node.capacity["ephemeral-storage"], node.allocatable["ephemeral-storage"]) == (
        180 * GIB,
        160 * GIB,
    )
    assert (node.allocatable["example.com/nic"], node.labels["Team"], node.taints) == (
        2,
        "ML",
        (Taint("gpu"),),
    )


def test_reserving_everything_is_an_error(resolve):
    assert codes(resolve({"reserved": {"cpu": 48}}).errors) == ["nothing-allocatable"]


def test_an_arm_type_is_labelled_so(resolve):
    assert resolve(cloud="hetzner", type="cax21").pools[0].template.labels["kubernetes.io/arch"] == "arm64"


@pytest.mark.parametrize(
    ("config", "option", "own", "gpus"),
    [
        (None, None, None, 8),
        ({"mode": "hami"}, None, None, 8),
        ({"deviceSplitCount": 3}, None, None, 12),
        ({"mode": "none"}, None, None, 4),
        ({"mode": "none"}, SharingMode.HAMI, None, 8),
        ({"mode": "none"}, SharingMode.AUTO, None, 8),
        ({"deviceSplitCount": 3}, SharingMode.NONE, {"mode": "hami", "deviceSplitCount": 5}, 20),
        ({"mode": "time-slicing", "replicas": 7}, None, None, 28),
    ],
)
def test_sharing_is_layered_over_what_is_detected(folder, config, option, own, gpus):
    settings = a_config(sharing=config, pools={"gpu": {"sharing": own}})
    resolution = folder.resolve(a_manifest(), settings, hamis_config_map(deviceSplitCount=2), sharing=option)
    assert totals(resolution)[0] == gpus


def test_another_systems_detected_settings_are_not_used(folder):
    resolution = folder.resolve(
        a_manifest(), hamis_config_map(deviceSplitCount=2), sharing=SharingMode.VOLCANO
    )
    assert resolution.pools[0].template.capacity["volcano.sh/vgpu-number"] == 40
    assert resolution.sharing.device_split_count == 10


def test_settings_that_do_not_suit_the_card_are_that_pools_error(resolve):
    assert codes(resolve(sharing={"mode": "mig", "profile": "1g.10gb"}).errors) == ["sharing-unresolved"]


def test_a_group_with_no_type_is_sized_by_what_it_states():
    resources = {"cpu": 7500, "memory": 30 * GIB, GPU: 2, "example.com/nic": 1}
    labels = {"nvidia.com/gpu.product": "Tesla-T4"}
    resolution = discovered(account=Account(""), instance_type="", resources=resources, labels=labels)
    node = resolution.pools[0].template
    assert totals(resolution) == (20, 30720, 200)
    assert (node.capacity["cpu"], node.capacity["memory"], node.capacity["example.com/nic"]) == (
        7500,
        30 * GIB,
        1,
    )
    assert node.labels[POOL_LABEL] == "t4"


@pytest.mark.parametrize(("stated", "warned"), [(1, []), (10, []), (7, ["stated-resource-ignored"])])
def test_a_stated_gpu_count_does_not_defeat_the_sharing_mode(stated, warned):
    resolution = discovered(resources={GPU: stated})
    assert totals(resolution) == (10, 15360, 100)
    assert codes(resolution.warnings) == warned


def test_without_sharing_a_stated_resource_beats_the_catalogue():
    capacity = discovered(SharingMode.NONE, resources={GPU: 4, "cpu": 2000}).pools[0].template.capacity
    assert (capacity[GPU], capacity["cpu"]) == (4, 2000)


def test_configs_options_are_laid_over_the_groups():
    config = Config(pools={"t4": PoolConfig(options=ScalingOptions(unneeded_seconds=1))})
    [pool] = discovered(config=config, options=ScalingOptions(unneeded_seconds=2, unready_seconds=3)).pools
    assert pool.options == ScalingOptions(unneeded_seconds=1, unready_seconds=3)


def readings(name):
    return list(csv.DictReader((DATA / "catalogues" / name).read_text().splitlines()))


@needs_shared_data
def test_every_manifest_of_claudies_opens_and_each_pool_on_a_bundled_cloud_gets_a_template():
    paths = sorted((DATA / "manifests").glob("*.yaml"))
    assert len(paths) >= 28
    for path in paths:
        resolver = PoolResolver(Sources((str(path),), offline=True), all_clusters=True)
        wanted = [spec for spec in resolver.inputs.pools if spec.account.cloud in BUNDLED_CLOUDS]
        assert [pool.spec for pool in resolver.resolve(include_fixed=True).pools] == wanted, path.name


@needs_shared_data
def test_no_template_has_more_memory_than_a_real_node():
    for row in readings("real-nodes.csv"):
        flexible = row["instance_type"].endswith("Flex")
        machine = MachineSpec(2, int(row["nominal_memory_mib"]) // 1024) if flexible else MachineSpec()
        [pool] = discovered(
            account=Account(row["cloud"]), instance_type=row["instance_type"], machine=machine
        ).pools
        real = int(row["capacity_memory_ki"]) * 1024
        assert 0.93 * real < pool.template.capacity["memory"] <= real, row["instance_type"]


@needs_shared_data
def test_the_memory_formula_is_below_every_kernels_total():
    for row in readings("real-memtotal.csv"):
        estimate = memory_capacity_mib(
            row["cloud"], row["instance_type"], int(float(row["nominal_memory_mib"]))
        )
        assert estimate * 1024 <= int(row["memtotal_ki"]), row["instance_type"]
