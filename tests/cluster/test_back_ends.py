"""With a cluster, the commands go by a pool's back end, and a pool must name one."""

import json

import pytest
import yaml

from autoscaler_adapter.wiring.pools import PoolResolver, Sources
from autoscaler_adapter.wiring.service import Service
from tests.support.cluster_api import MAX_SIZE, MIN_SIZE, installed
from tests.support.commands_in_files import config, deployment, findings, manifest, nvidia, pool, run
from tests.support.documents import node_document, pod_document
from tests.support.processes import eventually

GPU = "nvidia.com/gpu"
TWO_POOLS = (
    manifest(pool("unnamed"), pool("on-purpose")),
    config("none", {"pools": {"on-purpose": {"backend": {"type": "simulated"}}}}),
)
STATED = {"cpu": "4", "memory": "16Gi", "gpu-count": "1", "gpu-type": GPU}


@pytest.mark.parametrize(
    ("connected", "dry_run", "served"),
    [(True, False, "on-purpose"), (True, True, "unnamed, on-purpose"), (False, False, "unnamed, on-purpose")],
)
def test_serve_leaves_out_a_pool_with_no_back_end_where_pods_would_wait_for_it(
    control_plane, tmp_path, caplog, connected, dry_run, served
):
    caplog.set_level("INFO")
    (path := tmp_path / "input.yaml").write_text(yaml.safe_dump_all(TWO_POOLS))
    kubeconfig = str(control_plane.kubeconfig) if connected else None
    service = Service(
        PoolResolver(Sources((str(path),), offline=True, kubeconfig=kubeconfig)), dry_run=dry_run
    )
    service.start()
    service.stop()
    assert f"serving {served}" in caplog.messages
    errors = [each.message for each in caplog.records if each.levelname == "ERROR"]
    assert ["pools.unnamed.backend" in each for each in errors] == [True] * ("unnamed" not in served)


def test_check_names_a_pool_with_no_back_end_once_it_has_a_cluster(control_plane):
    assert findings(*TWO_POOLS) == []
    (found,) = findings(*TWO_POOLS, options=["--offline", f"--kubeconfig={control_plane.kubeconfig}"])
    assert (found["id"], found["level"], found["subject"]) == ("no-backend", "error", "pool unnamed")


@pytest.fixture
def full_pool(control_plane):
    """A discovered pool at its max of one busy node, which is small and lacks the label of a pool."""
    with installed(control_plane, "v1beta2") as fake:
        stated = {f"capacity.cluster-autoscaler.kubernetes.io/{key}": each for key, each in STATED.items()}
        fake.add_deployment("gpu", 1, {MIN_SIZE: "0", MAX_SIZE: "1"} | stated)
        (machine,) = fake.provider_ids("gpu")
        control_plane.create(
            node_document("busy", {GPU: "1", "cpu": "2"}, providerID=machine),
            pod_document("running", {GPU: "1"}, nodeName="busy"),
        )
        search = {"type": "cluster-api", "namespace": fake.namespace, "clusterName": "workload"}
        settings = {"discovery": [search], "pools": {"gpu": {"gpu": {"model": "T4"}}}}
        options = ["--offline", f"--kubeconfig={control_plane.kubeconfig}"]
        eventually(lambda: run("template", config("none", settings), options=options).exit_code == 0)
        yield config("none", settings), options


def test_plan_explain_and_check_know_a_discovered_pools_nodes_by_its_back_end(full_pool):
    settings, options = full_pool
    documents = settings, deployment(nvidia(gpu=1))

    assert json.loads(run("plan", *documents, options=[*options, "-o", "json"]).stdout)["scaleUp"] == {}
    explained = run("explain", *documents, options=[*options, "app"]).stdout
    assert ("cannot run" in explained, "1 of 1" in explained) == (True, True)
    drift = [each for each in findings(settings, options=options) if each["id"] == "template-drift"]
    assert "busy" in str(drift)


def test_plan_says_when_labels_stand_in_for_a_back_end_that_cannot_be_read(control_plane):
    settings = config("none", {"pools": {"gpu": {"backend": {"type": "cluster-api", "name": "missing"}}}})
    options = ["--offline", f"--kubeconfig={control_plane.kubeconfig}"]
    result = run("plan", manifest(), settings, options=options)
    assert result.exit_code == 0
    assert "pool gpu: its back end could not be read" in result.stderr
