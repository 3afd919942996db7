import sys

import pytest
import yaml

from autoscaler_adapter.errors import DeniedError, InputError, RefusedError, TransientError
from autoscaler_adapter.kube.client import KubeClient, api_path
from tests.support.processes import free_port

SECRET = "s3cret"


def kubeconfig(user=(), cluster=(), **top):
    document = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [
            {"name": "a", "cluster": {"server": f"https://127.0.0.1:{free_port()}", **dict(cluster)}}
        ],
        "users": [{"name": "a", "user": dict(user)}],
    }
    return yaml.safe_dump(document | top)


def python(script):
    return {"exec": {"command": sys.executable, "args": ["-c", script]}}


BAD_KUBECONFIGS = {
    "is not a mapping": "",
    "not valid YAML": f"token: '{SECRET}",
    "has no context named 'b'": kubeconfig(**{"current-context": "b"}),
    "clusters: has the wrong type": kubeconfig(clusters="a"),
    "server: is not an address": kubeconfig(cluster={"server": f"https://me:{SECRET}@127.0.0.1:port"}),
    "certificate-authority-data: is not base64": kubeconfig(cluster={"certificate-authority-data": "a"}),
    "client-key: cannot be loaded": kubeconfig(
        {"client-certificate-data": "YQ==", "client-key-data": "YQ=="}
    ),
    "correct tokenFile": kubeconfig({"tokenFile": "absent"}),
    "use an exec plugin": kubeconfig({"auth-provider": {"name": "gcp"}}),
}


@pytest.mark.parametrize("message", BAD_KUBECONFIGS)
def test_a_bad_kubeconfig_is_named_with_its_fault_and_no_secret(tmp_path, message):
    (path := tmp_path / "config").write_text(BAD_KUBECONFIGS[message])
    with pytest.raises(InputError, match=message) as raised:
        KubeClient.from_kubeconfig(path)
    assert str(path) in str(raised.value)
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (python(f"raise SystemExit('{SECRET}')"), "exited with 1"),
        (python(f"print('{SECRET}')"), "printed no ExecCredential"),
        ({"exec": {"command": "./absent"}}, "cannot be run"),
        ({"token": f"{SECRET}\nmore"}, "line break"),
    ],
)
def test_credentials_that_cannot_be_had_deny_the_call_and_are_not_quoted(tmp_path, user, message):
    (path := tmp_path / "config").write_text(kubeconfig(user))
    with pytest.raises(DeniedError, match=message) as raised:
        KubeClient.from_kubeconfig(path).get("/version")
    assert SECRET not in str(raised.value)


def test_a_plugin_that_hangs_is_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr("autoscaler_adapter.kube.kubeconfig._PLUGIN_TIMEOUT_SECONDS", 0.1)
    (path := tmp_path / "config").write_text(kubeconfig(python("import time; time.sleep(60)")))
    with pytest.raises(TransientError, match="gave no answer"):
        KubeClient.from_kubeconfig(path).get("/version")


def test_a_kubeconfig_that_came_over_the_network_runs_no_program():
    with pytest.raises(InputError, match="is run only from a kubeconfig file"):
        KubeClient.from_kubeconfig_text(lambda: kubeconfig(python("pass")))


def test_outside_a_pod_in_cluster_says_what_to_use():
    with pytest.raises(InputError, match="use --kubeconfig"):
        KubeClient.in_cluster()


def test_a_name_stays_inside_its_segment():
    assert api_path("nodes", "../a?b#c") == "/nodes/..%2Fa%3Fb%23c"
    with pytest.raises(RefusedError):
        api_path("nodes", "..")
