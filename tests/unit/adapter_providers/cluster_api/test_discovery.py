import pytest

from adapter_providers.cluster_api.discovery import MachineDeploymentSource
from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.model.config import ClusterApiSearch
from autoscaler_adapter.model.pool import Account, BackendSpec, MachineSpec, ScalingOptions
from autoscaler_adapter.model.taints import Taint
from autoscaler_adapter.quantity import GIB
from tests.support.cluster_api import GROUP, INFRASTRUCTURE, MAX_SIZE, MIN_SIZE, Controllers, MemoryServer

BOUNDS = {MIN_SIZE: "0", MAX_SIZE: "5"}


def capacity(**stated):
    prefix = "capacity.cluster-autoscaler.kubernetes.io/"
    return BOUNDS | {prefix + key.replace("_", "-"): value for key, value in stated.items()}


def discover(fake, **spec):
    return MachineDeploymentSource(ClusterApiSearch(namespace="fleet", **spec), fake.client).discover()


def machine_of(fake, kind, spec, status=None, **machine):
    template = {
        "kind": kind,
        "metadata": {"name": "t"},
        "spec": {"template": {"spec": spec}},
        "status": status,
    }
    fake.client.create(f"/apis/{INFRASTRUCTURE}/v1beta2/namespaces/fleet/{kind.lower()}s", template)
    return {"spec": {"infrastructureRef": {"apiGroup": INFRASTRUCTURE, "kind": kind, "name": "t"}, **machine}}


@pytest.fixture
def fake():
    return Controllers(MemoryServer())


def test_the_autoscalers_annotations_describe_a_pool(fake):
    annotations = capacity(
        cpu="8", memory="32Gi", ephemeral_disk="100Gi", maxPods="200", gpu_count="2",
        gpu_type="nvidia.com/gpu", labels="a=b, empty=", taints="gpu=yes:NoSchedule,bare:NoExecute",
    )  # fmt: skip
    fake.add_deployment("gpu", 0, annotations | {f"{GROUP}/autoscaling-options-scaledownunneededtime": "5m"})
    (pool,) = discover(fake, kubeconfig="management.yaml").pools
    assert (pool.id, pool.min_size, pool.max_size) == ("gpu", 0, 5)
    host = {"cpu": 8000, "memory": 32 * GIB, "ephemeral-storage": 100 * GIB, "pods": 200}
    assert pool.resources == host | {"nvidia.com/gpu": 2}
    assert pool.labels == {"a": "b", "empty": "", "kubernetes.io/os": "linux"}
    assert pool.taints == (Taint("gpu", "yes"), Taint("bare", "", "NoExecute"))
    assert pool.options == ScalingOptions(unneeded_seconds=300)
    assert pool.backend == BackendSpec("cluster-api", "gpu", namespace="fleet", kubeconfig="management.yaml")


def test_annotations_beat_the_machine_template_and_only_synced_labels_count(fake):
    status = {"capacity": {"cpu": "4", "memory": "16Gi"}, "nodeInfo": {"architecture": "arm64"}}
    machine = machine_of(
        fake, "Metal3MachineTemplate", {}, status, taints=[{"key": "k", "effect": "NoSchedule"}]
    )
    synced = {"node-role.kubernetes.io/gpu": "", "team.node-restriction.kubernetes.io/a": "b"}
    machine["metadata"] = {"labels": synced | {"app": "x"}}
    fake.add_deployment("gpu", 0, capacity(cpu="2"), template=machine)
    (pool,) = discover(fake).pools
    assert pool.resources == {"cpu": 2000, "memory": 16 * GIB}
    assert pool.labels == synced | {"kubernetes.io/os": "linux", "kubernetes.io/arch": "arm64"}
    assert pool.taints == (Taint("k"),)


@pytest.mark.parametrize(
    ("kind", "spec", "domain", "account", "machine"),
    [
        (
            "AWS",
            {"instanceType": "t"},
            "us-gov-west-1a",
            Account("aws", "us-gov-west-1", "us-gov-west-1a"),
            (),
        ),
        ("Azure", {"vmSize": "t"}, "1", Account("azure"), ()),
        ("HCloud", {"type": "t"}, "fsn1", Account("hetzner"), ()),
        (
            "OCI",
            {"shape": "t", "shapeConfig": {"ocpus": "2", "memoryInGBs": "16"}},
            "",
            Account("oci"),
            (2, 16),
        ),
        (
            "GCP",
            {"instanceType": "t", "guestAccelerators": [{"type": "nvidia-tesla-t4", "count": 2}]},
            "europe-west4-a",
            Account("gcp", "europe-west4", "europe-west4-a"),
            (0, 0, 2, "nvidia-tesla-t4"),
        ),
    ],
)
def test_a_known_providers_template_names_the_type_for_the_catalogue(
    fake, kind, spec, domain, account, machine
):
    template = machine_of(fake, f"{kind}MachineTemplate", spec, failureDomain=domain)
    fake.add_deployment("gpu", 0, BOUNDS, template=template)
    (pool,) = discover(fake).pools
    assert (pool.instance_type, pool.account, pool.machine) == ("t", account, MachineSpec(*machine))


def test_a_hint_that_cannot_be_used_is_skipped_with_a_warning(fake, caplog):
    gone = {"spec": {"infrastructureRef": {"apiGroup": INFRASTRUCTURE, "kind": "Gone", "name": "t"}}}
    fake.add_deployment("gpu", 0, capacity(cpu="4", gpu_count="1", gpu_type="T4", labels="x"), template=gone)
    assert discover(fake).pools[0].resources == {"cpu": 4000}
    for words in ("there is no Gone t", "set gpu-type to a resource", "KEY=VALUE"):
        assert words in caplog.text


def test_bad_bounds_leave_out_one_pool_and_no_bounds_leave_a_deployment_alone(fake):
    cases = {"good": {MAX_SIZE: "2"}, "words": {MAX_SIZE: "ten"}, "crossed": {MIN_SIZE: "3", MAX_SIZE: "2"}}
    for name, annotations in (cases | {"fixed": {}, "off": {MIN_SIZE: "0", MAX_SIZE: "0"}}).items():
        fake.add_deployment(name, 0, annotations)
    found = discover(fake)
    assert [pool.id for pool in found.pools] == ["good"]
    assert [note.pool for note in found.errors] == ["crossed", "words"]


def test_a_search_that_spans_clusters_is_refused_until_it_is_narrowed(fake):
    fake.add_deployment("ours", 0, BOUNDS)
    fake.add_deployment("theirs", 0, BOUNDS, clusterName="another")
    fake.change("machinedeployments", "theirs", metadata={"labels": {"team": "b"}})
    with pytest.raises(RefusedError, match="several clusters"):
        discover(fake)
    assert [pool.id for pool in discover(fake, cluster_name="workload").pools] == ["ours"]
    assert [pool.id for pool in discover(fake, labels={"team": "b"}).pools] == ["theirs"]
