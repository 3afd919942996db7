"""`helm uninstall` against a real API server. The test plays the kubelet and the Job controller."""

import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

from autoscaler_adapter.cli import cleanup
from autoscaler_adapter.cli.main import cli
from autoscaler_adapter.errors import NotFoundError
from autoscaler_adapter.kube.leader_election import Lease
from autoscaler_adapter.model.names import GPU_LABEL, SCALE_DOWN_DISABLED, WRITTEN_ANNOTATION
from tests.cluster.test_manifests import MANIFESTS, of_kind, run
from tests.support.documents import node_document
from tests.support.processes import Program, eventually, require

NAMESPACE = "scaling"
JOB = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs/autoscaler-adapter-cleanup"
ROLES = "/apis/rbac.authorization.k8s.io/v1/clusterroles"


def add_kept_node(plane, name, owner):
    record = f'{{"version":1,"gpuLabel":"T4","keep":"needed","owner":"{owner}"}}'
    annotations = {WRITTEN_ANNOTATION: record, SCALE_DOWN_DISABLED: "true"}
    plane.create(node_document(name, metadata={"annotations": annotations, "labels": {GPU_LABEL: "T4"}}))


def kept(plane):
    nodes = (node["metadata"] for node in plane.client.list("/api/v1/nodes"))
    return [node["name"] for node in nodes if SCALE_DOWN_DISABLED in node.get("annotations", {})]


def finish(plane, succeeded):
    kinds = ("SuccessCriteriaMet", "Complete") if succeeded else ("FailureTarget", "Failed")
    now = "2030-01-01T00:00:00Z"
    status = {"startTime": now, "conditions": [{"type": kind, "status": "True"} for kind in kinds]}
    plane.client.patch(f"{JOB}/status", {"status": status | ({"completionTime": now} if succeeded else {})})


def run_pod(plane, pod):
    account = pod["serviceAccountName"]
    kubeconfig = plane.write_kubeconfig(account, {"token": plane.token_of(account, NAMESPACE)})
    arguments = " ".join(pod["containers"][0]["args"]).replace("--in-cluster", f"--kubeconfig={kubeconfig}")
    argv = [sys.executable, "-m", "autoscaler_adapter", *arguments.split()]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("pod_runs", [True, False])
def test_uninstalling_takes_this_installs_marks_back_and_leaves_no_rights(control_plane, tmp_path, pod_runs):
    require("helm", insist_with="REQUIRE_CONTROL_PLANE")
    plane, client = control_plane, control_plane.client
    plane.ensure_namespace(NAMESPACE)
    plane.ensure_namespace("restricted", {"pod-security.kubernetes.io/enforce": "restricted"})
    release = ("autoscaler-adapter", f"--namespace={NAMESPACE}", f"--kubeconfig={plane.kubeconfig}")
    subprocess.run(["helm", "install", *release, MANIFESTS / "chart"], capture_output=True, check=True)
    add_kept_node(plane, "ours", NAMESPACE)
    add_kept_node(plane, "theirs", "elsewhere")

    def our_roles():
        names = (role["metadata"]["name"] for role in client.list(ROLES))
        return [name for name in names if name.startswith("autoscaler-adapter")]

    def job():
        with suppress(NotFoundError):
            return client.get(JOB)

    helm = Program(tmp_path / "helm.log", "helm", "uninstall", *release).start()
    try:
        pod = helm.wait_until(job) and job()["spec"]["template"]["spec"]
        assert our_roles() == ["autoscaler-adapter-cleanup"], "`serve` may write no more"
        client.create(
            "/api/v1/namespaces/restricted/pods?dryRun=All", {"metadata": {"name": "cleanup"}, "spec": pod}
        )
        if pod_runs:
            assert "1 node(s) cleaned" in run_pod(plane, pod)
        finish(plane, succeeded=pod_runs)
        eventually(lambda: helm.process.poll() is not None, "helm")
        assert (helm.process.returncode == 0, not job()) == (pod_runs, pod_runs), helm.output()
    finally:
        helm.kill()
        with suppress(NotFoundError):
            client.delete(JOB, {"propagationPolicy": "Background"})
    assert kept(plane) == (["theirs"] if pod_runs else ["ours", "theirs"])
    assert our_roles() == []


def test_a_trial_has_no_hook():
    assert not of_kind(run("helm", "template", MANIFESTS / "chart", "--set=trial=true"), "Job")


@pytest.mark.parametrize("stops", [True, False])
def test_cleanup_removes_nothing_until_serve_has_stopped(control_plane, monkeypatch, stops):
    add_kept_node(control_plane, "ours", "")
    serve, seen = Lease(control_plane.client, "kube-system", host="another-pod"), []
    serve.renew(called=False)

    def a_second_passes(_seconds):
        seen.append(kept(control_plane))
        serve.release() if stops and len(seen) == 3 else serve.renew(called=False)

    monkeypatch.setattr(cleanup, "sleep", a_second_passes)
    command = ["cleanup", f"--kubeconfig={control_plane.kubeconfig}", "--state-namespace=kube-system"]
    result = CliRunner().invoke(cli, command)
    assert seen[:3] == [["ours"]] * 3
    assert (result.exit_code == 0, kept(control_plane)) == (stops, [] if stops else ["ours"])
    assert stops or "stop `serve` first" in result.stderr
