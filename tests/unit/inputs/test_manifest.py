import base64

import pytest

from autoscaler_adapter.errors import InputError
from autoscaler_adapter.inputs.load import load_inputs
from autoscaler_adapter.model.taints import Taint
from tests.support.input_files import a_config, a_dynamic_pool, a_manifest


def a_secret(namespace="claudie", **sections):
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "aws", "namespace": namespace},
    } | sections


@pytest.mark.parametrize(
    ("machine", "count"),
    [
        ({"nvidiaGpu": 2}, 2),
        ({"nvidiaGpuCount": 3, "nvidiaGpu": 2}, 3),
        ({"nvidiaGpuCount": 0, "nvidiaGpu": 2}, 2),
        ({"nvidiaGpu": "2"}, 2),
        ({"nvidiaGpu": 2.0}, 2),
        ({"nvidiaGpu": 2**31 - 1}, 2**31 - 1),
        ({"nvidiaGpu": None}, 0),
        (None, 0),
    ],
)
def test_the_newer_gpu_count_wins_when_above_zero(folder, machine, count):
    [pool] = folder.load(a_manifest(a_dynamic_pool(machineSpec=machine))).pools
    assert pool.machine.gpu_count == count


@pytest.mark.parametrize("value", [-1, 1.5, 2**31, True, "two", "", [1], float("inf")])
def test_a_gpu_count_is_a_whole_number_within_int32(folder, value):
    [problem] = folder.problems(a_manifest(a_dynamic_pool(machineSpec={"nvidiaGpuCount": value})))
    assert "whole number from 0 to 2147483647" in problem.message


def test_one_run_lists_every_fault_of_every_file(folder, tmp_path):
    manifest = a_manifest(
        a_dynamic_pool("a", machineSpec={"cpuCount": 4, "nvidiaGpu": -1}),
        a_dynamic_pool("b", autoscaler={"min": 3, "max": 1}, providerSpec={"name": "asw-1"}),
        a_dynamic_pool("c", taints=[{"key": "k", "effect": "Never"}], labels={"a/b/c": "d"}),
        a_dynamic_pool("d", count=2, autoscaler={"max": 3}),
        control=["missing"],
    )
    with pytest.raises(InputError) as raised:
        load_inputs([folder.write(manifest, a_config(miror=True)), tmp_path / "absent.yaml"])
    assert {problem.field.removeprefix("spec.nodePools.dynamic") for problem in raised.value.problems} == {
        "[0].machineSpec.cpuCount",
        "[0].machineSpec.nvidiaGpu",
        "[1].autoscaler.max",
        "[1].providerSpec.name",
        "[2].taints[0].effect",
        "[2].labels.a/b/c",
        "[3].count",
        "spec.kubernetes.clusters[0].pools.control[0]",
        "miror",
        "",
    }


def test_only_unknown_keys_that_may_matter_get_a_warning(folder):
    pool = a_dynamic_pool(
        machineSpec={"nvidiaGPU": 1}, autoscaler={"max": 1, "mni": 0}, future=1, nvidiaGpu=1
    )
    warnings = folder.load(a_manifest(pool)).warnings
    assert {
        warning.field.rpartition(".")[2]: warning.message.rpartition("; ")[2] for warning in warnings
    } == {
        "nvidiaGPU": "did you mean nvidiaGpu?",
        "mni": "did you mean min?",
        "nvidiaGpu": "move it under machineSpec",
    }


def test_labels_taints_and_annotations_are_those_that_claudie_sets(folder):
    pool = a_dynamic_pool(
        providerSpec={"name": "azure-1", "region": "Germany West Central", "zone": 1},
        labels={"My_Key": "A_b", "claudie.io/provider": "mine", "empty": None},
        annotations={"node.longhorn.io/default-node-tags": '["fast"]', "note": " As Is "},
        taints=[{"key": "My_Key", "effect": "NoExecute"}] * 2,
        spot=True,
    )
    [spec] = folder.load(a_manifest(pool)).pools
    assert spec.labels == {
        "my-key": "a-b",
        "empty": "",
        "claudie.io/nodepool": "gpu",
        "claudie.io/node-type": "compute",
        "claudie.io/provider": "azure",
        "claudie.io/provider-instance": "azure-1",
        "claudie.io/spot": "true",
        "topology.kubernetes.io/region": "germany-west-central",
        "topology.kubernetes.io/zone": "1",
        "kubernetes.io/os": "linux",
        "v1.kubeone.io/operating-system": "ubuntu",
    }
    assert spec.taints == (Taint("My_Key", "", "NoExecute"), Taint("claudie.io/spot", "true"))
    assert spec.annotations == {
        "node.longhorn.io/default-node-tags": '["fast","azure-1-zone"]',
        "note": " As Is ",
    }


def test_a_pool_in_both_lists_is_two_pools_with_different_ids(folder):
    compute, control = folder.load(a_manifest(control=["gpu"])).pools
    assert (compute.id, compute.taints) == ("gpu", ())
    assert (control.id, control.taints) == ("gpu-control", (Taint("node-role.kubernetes.io/control-plane"),))


def test_a_cluster_is_picked_by_name(folder):
    manifest = a_manifest(clusters=("dev", "prod"))
    assert [pool.cluster for pool in folder.load(manifest, cluster="prod").pools] == ["prod"]
    assert "did you mean prod?" in folder.problems(manifest, cluster="prd")[0].message


def test_credentials_come_from_the_secret_trimmed_and_are_never_shown(folder):
    data = {"accesskey": base64.b64encode(b"AKIA\n").decode(), "secretkey": "b2xk"}
    inputs = folder.load(a_manifest(), a_secret(data=data, stringData={"secretkey": "hunter2"}))
    assert inputs.pools[0].account.credentials == {"accesskey": "AKIA", "secretkey": "hunter2"}
    assert "hunter2" not in repr(inputs)


def test_a_secret_in_another_namespace_is_not_used_and_says_so(folder):
    inputs = folder.load(a_manifest(), a_secret("other", stringData={"accesskey": "x"}))
    assert not inputs.pools[0].account.credentials
    assert "not used" in inputs.warnings[0].message


@pytest.mark.parametrize(
    "secret",
    [
        a_secret(data={"secretkey": "hunter2!"}),
        a_secret(stringData={"secretkey": {"hunter2": 1}}),
        a_secret(stringData="hunter2"),
        'kind: Secret\nstringData:\n  key: "hunter2\n',
        "kind: Secret\nstringData:\n  key: *hunter2\n",
        "kind: Secret\nstringData:\n  key: !hunter2\n",
        "kind: Secret\nstringData:\n  key: a: hunter2\n",
    ],
)
def test_a_faulty_secret_is_refused_without_its_value(folder, secret):
    assert "hunter2" not in str(folder.problems(a_manifest(), secret))
