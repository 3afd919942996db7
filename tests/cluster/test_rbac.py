"""The shipped rights are enough for the adapter, and it has no others."""

import sys
import time

import yaml

from autoscaler_adapter.kube import cache, reflector
from autoscaler_adapter.kube.client import KubeClient
from autoscaler_adapter.wiring.sharing_sources import read_sharing_sources
from tests.e2e.shapes import GPU, GPUMEM, SHAPES
from tests.support.commands_in_files import config, findings, manifest
from tests.support.control_plane import RBAC
from tests.support.documents import node_document, pod_document
from tests.support.processes import Program, eventually, free_port
from tests.support.shared import ROOT

EVERYWHERE = {
    "nodes": {"get", "list", "watch", "patch"},
    "nodes/status": {"patch"},
    "pods": {"list", "watch"},
    "daemonsets": {"list", "watch"},
    "podgroups": {"list", "watch"},
    "queues": {"list", "watch"},
    "resourcequotas": {"list", "watch"},
    "namespaces": {"list", "watch"},
    "persistentvolumeclaims": {"list", "watch"},
    "persistentvolumes": {"list", "watch"},
    "csinodes": {"list", "watch"},
    "storageclasses": {"list", "watch"},
    "poddisruptionbudgets": {"list", "watch"},
    "deviceclasses": {"list", "watch"},
    "resourceslices": {"list", "watch"},
    "resourceclaims": {"list", "watch"},
    "resourceclaimtemplates": {"list", "watch"},
    "limitranges": {"list"},
    "priorityclasses": {"list"},
    "runtimeclasses": {"list"},
    "clusterpolicies": {"list"},
    "configmaps": {"get", "list"},
    "events": {"create"},
}

RELEASED_RULES = [
    {"apiGroups": [""], "resources": ["nodes", "pods", "resourcequotas"], "verbs": ["list", "watch"]},
    {"apiGroups": ["apps"], "resources": ["daemonsets"], "verbs": ["list", "watch"]},
    {"apiGroups": ["scheduling.volcano.sh"], "resources": ["podgroups"], "verbs": ["list", "watch"]},
    {"apiGroups": [""], "resources": ["nodes", "nodes/status"], "verbs": ["patch"]},
    {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]},
    {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
    {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list"]},
]
"""The ClusterRole of f397ced."""
ROLE = "/apis/rbac.authorization.k8s.io/v1/clusterroles/autoscaler-adapter"


def rights(client, namespace):
    """By resource, or by `resource:name`, without what every account has."""
    review = client.create(
        "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", {"spec": {"namespace": namespace}}
    )
    found = {}
    for rule in review["status"]["resourceRules"]:
        for resource in rule["resources"]:
            for key in [f"{resource}:{name}" for name in rule.get("resourceNames", ())] or [resource]:
                found.setdefault(key, set()).update(rule["verbs"])
    return {key: verbs for key, verbs in found.items() if not key.startswith("selfsubject")}


def test_the_adapter_has_these_rights_and_no_others(control_plane):
    client = KubeClient.from_kubeconfig(control_plane.shipped_kubeconfig())
    assert rights(client, "default") == EVERYWHERE
    assert rights(client, "kube-system") == EVERYWHERE | {
        "configmaps": {"get", "list", "create"},
        "configmaps:autoscaler-adapter": {"get", "update"},
        "leases": {"create"},
        "leases:autoscaler-adapter": {"get", "update"},
    }


def test_the_released_rights_still_work_with_one_warning_until_more_are_granted(
    control_plane, caplog, monkeypatch
):
    monkeypatch.setattr(reflector, "_ABSENT_RETRY_SECONDS", 0.1)
    monkeypatch.setattr(cache, "_PROBE_EVERY_SECONDS", 0.1)
    kubeconfig = control_plane.shipped_kubeconfig()
    control_plane.client.patch(ROLE, {"rules": RELEASED_RULES})
    eventually(lambda: not control_plane.allows("autoscaler-adapter", "list", "namespaces"), "the old role")
    found = findings(manifest(), config("none"), options=["--offline", "--kubeconfig", str(kubeconfig)])
    assert [(each["id"], each["level"]) for each in found] == [("rbac-missing", "warning")] * 9

    def warnings():
        return [message for message in caplog.messages if "may not list and watch" in message]

    view = cache.ClusterCache(KubeClient.from_kubeconfig(kubeconfig), lambda: None)
    view.start()
    try:
        assert view.wait_synced(60)
        control_plane.create(pod_document("new"))
        eventually(lambda: view.snapshot().unbound and warnings(), "the pod and the warning")
        time.sleep(0.5)  # several more refusals and probes
        (warning,) = warnings()
        assert "namespaces, " in warning
        assert "poddisruptionbudgets.policy" in warning
        assert "ClusterRole" in warning
        assert "queues" not in warning
        assert view.snapshot().unreadable
        assert view.stale_reason() is None

        shipped = next(each for each in yaml.safe_load_all(RBAC.read_text()) if each["kind"] == "ClusterRole")
        control_plane.client.patch(ROLE, {"rules": shipped["rules"]})
        eventually(lambda: not view.snapshot().unreadable, "every kind")
        assert warnings() == [warning]
    finally:
        view.stop()


def test_they_are_enough_to_detect_the_sharing_system(control_plane):
    metadata = {"name": "hami-scheduler-device", "namespace": "hami"}
    control_plane.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    config_maps, _ = read_sharing_sources(KubeClient.from_kubeconfig(control_plane.shipped_kubeconfig()))
    assert [each.name for each in config_maps] == ["hami-scheduler-device"]


def test_they_are_enough_to_hold_the_lease_mirror_a_node_and_explain_a_pod(control_plane, tmp_path):
    example = ROOT / "manifests" / "examples" / "input-manifest.yaml"
    metadata = {
        "labels": {"claudie.io/nodepool": "t4x4"},
        "annotations": {"hami.io/node-nvidia-register": SHAPES["t4x4"].hami_registration("a")},
    }
    control_plane.create(
        node_document("a", {GPU: "40"}, metadata), pod_document("huge", {GPU: "1", GPUMEM: "900000"})
    )
    client, refusal = (
        control_plane.client,
        {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"},
    )
    client.patch("/api/v1/namespaces/default/pods/huge/status", {"status": {"conditions": [refusal]}})
    serve = Program(
        tmp_path / "serve.log",
        *(
            sys.executable,
            "-m",
            "autoscaler_adapter",
            "serve",
            "-f",
            example,
            "--offline",
            "--sharing",
            "hami",
        ),
        *("--listen", f"127.0.0.1:{free_port()}", "--kubeconfig", control_plane.shipped_kubeconfig()),
    )
    try:
        serve.start().wait_until(lambda: GPUMEM in client.get("/api/v1/nodes/a")["status"]["capacity"], 90)
        serve.wait_until(lambda: client.list("/api/v1/namespaces/default/events"), 90)
        lease = client.get("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/autoscaler-adapter")
    finally:
        serve.kill()
    assert lease["spec"]["holderIdentity"]
    assert "forbidden" not in serve.output()
