import json

import yaml
from click.testing import CliRunner

from autoscaler_adapter.cli.main import cli
from autoscaler_adapter.model.names import GPU, POOL_LABEL
from autoscaler_adapter.sharing.hami.annotations import ALLOCATED, REGISTER
from tests.support.builders import GPUMEM
from tests.support.documents import node_document, pod_document, workload_document
from tests.support.planning import manifest_document, registration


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
