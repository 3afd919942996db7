"""From Config and an upstream provider's node groups to pools."""

import json
import random

import pytest
from grpc import StatusCode

from autoscaler_adapter.errors import InputError
from autoscaler_adapter.inputs.load import load_inputs
from autoscaler_adapter.model.pool import ScalingOptions
from autoscaler_adapter.model.taints import Taint
from autoscaler_adapter.quantity import GIB, MIB
from autoscaler_adapter.wiring.backends import make_backend, make_source
from autoscaler_adapter.wiring.pools import PoolResolver, Sources
from tests.support.fake_upstream import GPU_LABEL, Group, Provider, StatusError, a_template


def write_config(folder, search, **more):
    config = {"apiVersion": "autoscaler-adapter/v1", "kind": "Config", "sharing": {"mode": "hami"}}
    path = folder / "config.json"
    path.write_text(json.dumps(config | {"discovery": [{"type": "externalgrpc", **search}], **more}))
    return str(path)


@pytest.fixture
def resolve(tmp_path):
    def resolved(provider, **more):
        with provider.listening():
            path = write_config(tmp_path, {"address": provider.address}, **more)
            return PoolResolver(Sources((path,))).resolve()

    return resolved


@pytest.mark.parametrize("legacy", [False, True], ids=["from-1.35", "to-1.34"])
def test_a_node_group_becomes_a_pool_with_vgpu_totals_that_its_provider_resizes(tmp_path, legacy):
    template = a_template(labels={"team": "ml"}, taints=[("gpu", "", "NoSchedule")])
    group = Group("https://example.com/groups/gpu", 1, 1, 7, template)
    group.options = {"unneeded": 90, "gpu_utilization_threshold": 0.25}
    with Provider(group, legacy=legacy).listening() as provider:
        path = write_config(tmp_path, {"address": provider.address})
        (pool,), again = (PoolResolver(Sources((path,))).resolve().pools for _ in range(2))
        make_backend(pool).set_target(3)
    assert again == (pool,)
    assert (pool.id, pool.spec.min_size, pool.spec.max_size, group.size) == (group.name, 1, 7, 3)
    node = pool.template
    assert (node.allocatable["nvidia.com/gpu"], node.allocatable["nvidia.com/gpumem"]) == (10, 15360)
    assert (node.labels["team"], node.taints) == ("ml", (Taint("gpu", "", "NoSchedule"),))
    assert 14 * GIB < node.capacity["memory"] < 15.3 * GIB
    assert pool.options == ScalingOptions(gpu_utilization_threshold=0.25, unneeded_seconds=90)
    assert "list price" in pool.origins["price"]


@pytest.mark.parametrize(
    ("template", "config", "cards"),
    [
        (a_template("VM.GPU.A10.2", gpus="2"), {}, (2, 23028)),
        (a_template("g4dn.12xlarge", gpus="40"), {}, (4, 15360)),
        (a_template("own", {GPU_LABEL: "nvidia-l4"}, gpus="2"), {}, (2, 23034)),
        (a_template("own", {GPU_LABEL: "true", "nvidia.com/gpu.product": "NVIDIA-L40S"}), {}, (1, 46068)),
        (a_template("own", {GPU_LABEL: "t4", "nvidia.com/gpu.count": "2"}, gpus="20"), {}, (2, 15360)),
        (a_template("own", gpus="0"), {"gpu": {"count": 1, "model": "T4"}}, (1, 15360)),
        (a_template("own", {GPU_LABEL: "true"}), {}, (1, None)),
        (a_template("cpx31", gpus="0"), {}, None),
    ],
)
def test_the_card_comes_from_the_type_the_labels_or_config(resolve, template, config, cards):
    (pool,) = resolve(Provider(Group("gpu", template=template)), pools={"gpu": config}).pools
    assert (pool.gpus and (pool.gpus.count, pool.gpus.model.memory_mib)) == cards


def test_what_a_provider_reserves_stays_reserved(resolve):
    template = a_template(allocatable={"cpu": "3920m", "memory": "13Gi"})
    (pool,) = resolve(Provider(Group("gpu", template=template))).pools
    left = pool.template.allocatable
    assert (left["cpu"], left["memory"]) == (3920, 13 * GIB - 100 * MIB)


def test_a_provider_without_templates_needs_the_size_from_config(resolve):
    def around(method, effect):
        if method in ("NodeGroupTemplateNodeInfo", "NodeGroupGetOptions"):
            raise StatusError("not implemented", StatusCode.UNIMPLEMENTED)
        return effect()

    provider = Provider(Group("bare"), Group("sized"))
    provider.around = around
    resolved = resolve(provider, pools={"sized": {"vcpus": 4, "memoryMiB": 8192}})
    assert [pool.id for pool in resolved.pools] == ["sized"]
    assert "set pools.bare.vcpus and pools.bare.memoryMiB" in resolved.errors[0].message


def test_a_group_that_cannot_be_served_is_left_out_alone(resolve):
    atomic = Group("atomic")
    atomic.options = {"zero_or_max_scaling": True}
    resolved = resolve(Provider(atomic, Group("crossed", 0, 3, 2), Group("gpu")))
    assert [pool.id for pool in resolved.pools] == ["gpu"]
    assert [note.pool for note in resolved.errors] == ["atomic", "crossed"]


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({}, "needs the provider's address"),
        ({"address": "provider.example.com:8088"}, "needs mutual TLS; add cert, key, cacert"),
        ({"address": "127.0.0.1:8088", "cert": "a", "key": "b"}, "add cacert"),
        *(
            ({"address": text}, "write HOST:PORT")
            for text in (":8088", "localhost", "http://localhost:1", 8088)
        ),
        ({"address": "127.0.0.1:8088", "region": "x"}, "region: unknown key"),
        ({"type": "cluster-api", "address": "127.0.0.1:8088"}, "address: unknown key"),
    ],
)
def test_config_names_what_is_wrong_with_a_search(tmp_path, search, message):
    with pytest.raises(InputError, match=rf"config\.json.*discovery.*{message}"):
        load_inputs([write_config(tmp_path, search)])


def test_a_back_end_off_loopback_needs_mutual_tls_too(tmp_path):
    pools = {"gpu": {"backend": {"type": "externalgrpc", "address": "provider.example.com:8088"}}}
    with pytest.raises(InputError, match=r"pools\.gpu\.backend.*needs mutual TLS"):
        load_inputs([write_config(tmp_path, {"address": "[::1]:8088"}, pools=pools)])


def test_a_group_whose_template_is_an_error_takes_its_size_from_config(resolve, caplog):
    def no_template(_request):
        raise StatusError("unknown EC2 instance type")

    provider = Provider(Group("bare"), Group("sized"))
    provider.NodeGroupTemplateNodeInfo = no_template
    resolved = resolve(provider, pools={"sized": {"vcpus": 4, "memoryMiB": 8192}})
    assert [pool.id for pool in resolved.pools] == ["sized"]
    assert "set pools.bare.vcpus and pools.bare.memoryMiB" in resolved.errors[0].message
    assert "unknown EC2 instance type" in caplog.text


def test_a_provider_that_lists_only_the_groups_of_nodes_it_has_met_is_shown_the_nodes(tmp_path):
    group, provider = Group("gpu", 1), Provider()

    def meet(request):
        if request.node.provider_id not in group.machines:
            raise StatusError("unable to retrieve instance ID")
        provider.groups["gpu"] = group

    provider.NodeGroupForNode = meet
    nodes = [{"metadata": {"name": key}, "spec": {"providerID": key}} for key in ("other", *group.machines)]
    client = type("Client", (), {"list": lambda _self, _path: nodes})()
    with provider.listening():
        (search,) = load_inputs([write_config(tmp_path, {"address": provider.address})]).config.discovery
        source = make_source(search, workload_client=client)
        for _ in range(2):
            assert [pool.id for pool in source.discover().pools] == ["gpu"]
        assert provider.calls.count("NodeGroupForNode") == 2
        provider.groups.clear()  # The provider restarts.
        assert [pool.id for pool in source.discover().pools] == ["gpu"]


def test_a_provider_that_lists_no_group_is_an_error(resolve):
    (error,) = resolve(Provider()).errors
    assert "lists no node group" in error.message


@pytest.mark.parametrize("zones", [["eastus-2"], ["eastus-1", "eastus-2", "eastus-3"]])
def test_a_zone_that_azures_provider_draws_at_random_is_one_of_several(resolve, zones):
    keys = ("topology.kubernetes.io/zone", "topology.disk.csi.azure.com/zone")
    group, draw = Group("gpu"), random.Random(0)

    def around(_method, effect):
        group.template = a_template(labels=dict.fromkeys(keys, draw.choice(zones)))
        return effect()

    provider = Provider(group)
    provider.around = around
    (pool,) = resolve(provider).pools
    for key in keys:
        assert [labels[key] for labels in pool.zones or [pool.template.labels]] == zones
