"""Signing in to a real API server in each way, and again when credentials change."""

import json
import shutil
import sys
import tempfile

import pytest

from autoscaler_adapter.errors import DeniedError, TransientError
from autoscaler_adapter.kube.client import KubeClient
from autoscaler_adapter.kube.kubeconfig import in_cluster
from tests.support.control_plane import ADMIN_TOKEN
from tests.support.pki import Authority


def user_of(client):
    review = client.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return review["status"]["userInfo"]["username"]


def plugin_client(control_plane, reply):
    """Its plugin prints the file `reply`, and adds a line to `reply.runs`."""
    script = "import os, sys; print(open(sys.argv[1]).read()); open(os.environ['RUNS'], 'a').write('run\\n')"
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", script, str(reply)],
        "env": [{"name": "RUNS", "value": str(reply.with_suffix(".runs"))}],
    }
    return KubeClient.from_kubeconfig(control_plane.write_kubeconfig("plugin", {"exec": plugin}))


def test_in_a_pod_a_rotated_token_is_picked_up(control_plane, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    shutil.copy(control_plane.authority.certificate, tmp_path / "ca.crt")
    (tmp_path / "token").write_text("expired")
    client = KubeClient(lambda: in_cluster(tmp_path))
    with pytest.raises(DeniedError, match="401"):
        user_of(client)

    (tmp_path / "token").write_text(f"{ADMIN_TOKEN}\n")
    assert user_of(client) == "admin"


def test_a_plugin_runs_again_only_when_its_token_is_refused(control_plane, tmp_path):
    reply = tmp_path / "reply"
    reply.write_text(json.dumps({"status": {"token": "revoked"}}))
    client = plugin_client(control_plane, reply)
    with pytest.raises(DeniedError):
        user_of(client)

    reply.write_text(json.dumps({"status": {"token": ADMIN_TOKEN}}))
    assert [user_of(client) for _ in range(3)] == ["admin"] * 3
    assert len(reply.with_suffix(".runs").read_text().split()) == 3


def test_a_plugins_certificate_is_renewed_when_it_expires(control_plane, tmp_path):
    client = plugin_client(control_plane, reply := tmp_path / "reply")
    for name in ("first", "second"):
        certificate, key = control_plane.authority.issue(name)
        status = {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}
        reply.write_text(json.dumps({"status": status | {"expirationTimestamp": "2020-01-01T00:00:00Z"}}))
        assert user_of(client) == name


@pytest.mark.skipif(sys.platform != "linux", reason="needs memfd_create")
def test_a_client_key_needs_no_writable_folder(control_plane, tmp_path, monkeypatch):
    certificate, key = control_plane.authority.issue("someone")
    user = {"client-certificate": str(certificate), "client-key": str(key)}
    text = control_plane.write_kubeconfig("someone", user).read_text()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert user_of(KubeClient.from_kubeconfig_text(lambda: text)) == "someone"


def test_a_server_of_another_authority_is_refused_unless_the_kubeconfig_skips_the_check(
    control_plane, tmp_path
):
    def client(cluster):
        document = {
            "contexts": [{"name": "only", "context": {"cluster": "test", "user": "admin"}}],
            "clusters": [{"name": "test", "cluster": {"server": control_plane.url, **cluster}}],
            "users": [{"name": "admin", "user": {"token": ADMIN_TOKEN}}],
        }
        return KubeClient.from_kubeconfig_text(lambda: json.dumps(document))

    with pytest.raises(TransientError, match="certificate verify failed"):
        user_of(client({"certificate-authority": str(Authority(tmp_path, "other").certificate)}))
    assert user_of(client({"insecure-skip-tls-verify": True})) == "admin"
