import json

import yaml
from click.testing import CliRunner

from autoscaler_adapter.cli.main import cli
from autoscaler_adapter.errors import NotFoundError
from autoscaler_adapter.model.names import GPU, POOL_LABEL
from autoscaler_adapter.sharing.hami.annotations import ALLOCATED, REGISTER
from tests.support import commands_in_files as files
from tests.support.builders import GPUMEM
from tests.support.documents import node_document, pod_document, workload_document
from tests.support.planning import manifest_document, registration
from tests.support.processes import eventually


def test_pods_from_files_are_planned_beside_the_live_ones(control_plane):
    limits = {GPU: "1", GPUMEM: "7000"}
    marks = {
        "labels": {POOL_LABEL: "t4-y1lzsl0"},
        "annotations": {REGISTER: json.dumps(registration("gpu1"))},
    }
    control_plane.create(
        node_document("gpu1", {GPU: "10"}, marks),
        pod_document("runs", limits, {"annotations": {ALLOCATED: "gpu1-0,NVIDIA,7000,0:;"}}, nodeName="gpu1"),
        pod_document("waits", limits),
        pod_document("untried", limits),
    )
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    control_plane.client.patch(
        "/api/v1/namespaces/default/pods/waits/status", {"status": {"conditions": [refused]}}
    )
    documents = [
        manifest_document(t4="g4dn.xlarge"),
        workload_document("Deployment", "web", pod_document(limits=limits), replicas=2),
    ]
    arguments = [
        "plan",
        "--offline",
        "--sharing=hami",
        "-f",
        "-",
        "-o",
        "json",
        f"--kubeconfig={control_plane.kubeconfig}",
    ]

    plan = json.loads(CliRunner().invoke(cli, arguments, input=yaml.safe_dump_all(documents)).stdout)

    assert plan["scaleUp"] == {"t4": 1}
    assert sorted(each["node"] for each in plan["placements"]) == ["gpu1", "t4/new-1", "t4/new-1"]
    assert [each["pod"] for each in plan["skipped"]] == ["default/untried"]


def test_a_live_queue_limits_the_pods_that_select_a_live_nodes_hash(control_plane, request):
    client, group = control_plane.client, "scheduling.volcano.sh"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": group,
        "scope": "Cluster",
        "names": {"plural": "queues", "kind": "Queue"},
        "versions": [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}],
    }
    client.create(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        {"metadata": {"name": f"queues.{group}"}, "spec": definition},
    )
    queue = {"apiVersion": f"{group}/v1beta1", "kind": "Queue", "metadata": {"name": "default"}}

    def created():
        try:
            return client.create(f"/apis/{group}/v1beta1/queues", queue | {"spec": {"capability": {GPU: 3}}})
        except NotFoundError:
            return None

    eventually(created, "the Queue")
    request.addfinalizer(lambda: client.delete(f"/apis/{group}/v1beta1/queues/default"))
    label = {POOL_LABEL: "gpu-y1lzsl0"}
    control_plane.create(node_document("gpu1", {GPU: "1"}, {"labels": label}))
    pods = files.deployment({GPU: "1"}, 6, schedulerName="volcano", nodeSelector=label)
    options = ["--offline", "-o", "json", f"--kubeconfig={control_plane.shipped_kubeconfig()}"]

    plan = json.loads(files.run("plan", files.manifest(), files.config("none"), pods, options=options).stdout)

    assert plan["scaleUp"] == {"gpu": 2}
