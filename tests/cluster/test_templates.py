import shutil
import subprocess

import pytest
from click.testing import CliRunner

from autoscaler_adapter.cli.main import cli
from autoscaler_adapter.wiring.pools import PoolResolver, Sources
from tests.support.input_files import EXAMPLES, Folder, a_manifest, hamis_config_map

FILES = (str(EXAMPLES / "input-manifest.yaml"), str(EXAMPLES / "config.yaml"))


def kubectl(control_plane, tmp_path, *arguments, text=""):
    command = ["kubectl", f"--kubeconfig={control_plane.kubeconfig}", f"--cache-dir={tmp_path}", *arguments]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout


@pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl is not on PATH")
@pytest.mark.parametrize("form", ["yaml", "json"])
def test_templates_are_valid_nodes_and_kubectls_output_reads_back_the_same(control_plane, tmp_path, form):
    printed = CliRunner().invoke(
        cli, ["template", "--offline", "--all", "-o", form, "-f", FILES[0], "-f", FILES[1]]
    )
    kubectl(control_plane, tmp_path, "create", "-f", "-", text=printed.stdout)
    nodes = Folder(tmp_path).load(kubectl(control_plane, tmp_path, "get", "nodes", "-o", form)).cluster.nodes
    pools = PoolResolver(Sources(FILES, offline=True)).resolve(include_fixed=True).pools
    assert {name: (node.labels, node.allocatable) for name, node in nodes.items()} == {
        pool.id: (pool.template.labels, pool.template.allocatable) for pool in pools
    }


def test_sharing_is_detected_in_the_named_cluster(control_plane, tmp_path):
    control_plane.client.create(
        "/api/v1/namespaces/kube-system/configmaps", hamis_config_map(deviceSplitCount=3)
    )
    [pool] = Folder(tmp_path).resolve(a_manifest(), kubeconfig=str(control_plane.kubeconfig)).pools
    assert pool.template.capacity["nvidia.com/gpu"] == 12
