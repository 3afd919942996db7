import json

import pytest
import yaml
from click.testing import CliRunner

from autoscaler_adapter.cli.main import cli
from tests.support.adapter import input_text
from tests.support.documents import pod_document, workload_document
from tests.support.installs import replicated
from tests.support.shared import DATA, needs_shared_data


def slots(*documents, **inputs):
    text = f"{input_text(**inputs)}---\n{yaml.safe_dump_all(documents)}"
    result = CliRunner().invoke(cli, ["template", "--offline", "-f", "-", "-o", "json"], input=text)
    return int(json.loads(result.stdout)["items"][0]["status"]["capacity"]["nvidia.com/gpu"])


@pytest.mark.parametrize(
    ("common", "own", "instances"),
    [
        ({"mode": "time-slicing", "replicas": 4}, {"mode": "mig", "profile": "1g.5gb"}, 56),
        ({"mode": "time-slicing", "replicas": 4}, {"mode": "mig", "profile": "1g.5gb", "replicas": 2}, 112),
        ({}, {"profile": "1g.5gb"}, 56),
        ({"profile": "1g.5gb"}, {}, 56),
    ],
)
def test_a_mig_pool_takes_only_what_was_meant_for_it(common, own, instances):
    assert slots(server_type="p4d.24xlarge", sharing=common, pools={"t4": {"sharing": own}}) == instances


def test_a_device_plugin_in_a_file_names_its_default_among_several_configs():
    data = {"two": yaml.safe_dump(replicated(2)), "four": yaml.safe_dump(replicated(4))}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "plugin"}, "data": data}
    pod = pod_document(volumes=[{"name": "configs", "configMap": {"name": "plugin"}}])
    environment = [{"name": "DEFAULT_CONFIG", "value": "four"}]
    pod["spec"]["containers"][0] |= {"image": "nvidia/k8s-device-plugin:v0.20.0", "env": environment}
    assert slots(config_map, workload_document("DaemonSet", "nvidia-device-plugin", pod), sharing={}) == 4


@needs_shared_data
def test_check_reads_all_clusters_of_a_manifest():
    manifest = DATA / "manifests" / "docs-full-example.yaml"
    result = CliRunner().invoke(cli, ["check", "--offline", "-f", str(manifest), "-o", "json"])
    assert (result.exit_code, json.loads(result.stdout)) == (0, {"findings": []})
