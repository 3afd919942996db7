import json
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from autoscaler_adapter.cli import render
from autoscaler_adapter.cli.main import cli
from autoscaler_adapter.model.yaml_reader import read_yaml
from tests.support.input_files import EXAMPLES, a_dynamic_pool, a_manifest

DEMO = ["--offline", "-f", str(EXAMPLES / "input-manifest.yaml"), "-f", str(EXAMPLES / "config.yaml")]


def template(*arguments, manifest=None):
    source = ["--offline", "-f", "-"] if manifest else DEMO
    return CliRunner().invoke(cli, ["template", *source, *arguments], input=json.dumps(manifest))


def pools(result):
    return [node["metadata"]["labels"]["claudie.io/nodepool"] for node in json.loads(result.stdout)["items"]]


def test_the_examples_give_a_list_of_nodes_without_a_notice():
    result = template("-o", "json")
    assert (result.exit_code, result.stderr, pools(result)) == (0, "", ["cpu", "t4x4", "l4", "a100-azure"])
    listing = json.loads(result.stdout)
    assert (listing["apiVersion"], listing["kind"], listing["items"][1]["kind"]) == ("v1", "List", "Node")
    assert listing["items"][1]["status"]["capacity"]["nvidia.com/gpumem"] == "61440"
    assert yaml.safe_load(template("-o", "yaml").stdout) == listing


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["--all"], ["control", "cpu", "t4x4", "l4", "a100-azure"]),
        (["--pool", "l4"], ["l4"]),
        (["--pool", "control"], ["control"]),
    ],
)
def test_options_choose_the_pools(arguments, shown):
    assert pools(template("-o", "json", *arguments)) == shown


def test_the_table_shows_where_each_figure_came_from():
    rows = {
        line.split("  ")[0]: line for line in template("--pool", "l4", "--sharing", "none").stdout.split("\n")
    }
    assert rows["gpu count"].endswith("machineSpec")
    assert rows["sharing"].endswith("--sharing")
    assert "32768 MiB" in rows["memory"]


def test_every_cluster_is_shown_under_names_of_its_own():
    items = json.loads(template("-o", "json", manifest=a_manifest(clusters=("dev", "prod"))).stdout)["items"]
    assert [node["metadata"]["name"] for node in items] == ["dev-gpu", "prod-gpu"]


def test_an_unresolved_pool_exits_with_1_and_the_others_are_shown():
    manifest = a_manifest(a_dynamic_pool("odd", type="nope"), a_dynamic_pool())
    result = template("-o", "json", manifest=manifest)
    assert (result.exit_code, pools(result)) == (1, ["gpu"])
    assert "error: pool odd" in result.stderr
    assert template("--pool", "gpu", manifest=manifest).exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--pool", "t4x"], "did you mean t4x4?"),
        (["--cluster", "dem"], "did you mean demo?"),
        (["-f", "absent.yaml"], "absent.yaml: cannot be read"),
        (["-f", "."], "is a directory"),
        (["--kubeconfig", "k", "--in-cluster"], "not both"),
    ],
)
def test_bad_usage_exits_with_2(arguments, said):
    result = template(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr


def test_the_warning_that_explains_an_error_is_shown_with_it():
    result = template(manifest=a_manifest(a_dynamic_pool(machineSpec={"cpuCount": 4, "memroy": 16})))
    assert result.exit_code == 2
    assert "did you mean memory?" in result.stderr


def test_text_from_a_file_stays_text_in_the_table():
    result = template(manifest=a_manifest(clusters=("[bold]a\x1b[2J\nb",)))
    assert "[bold]a\\x1b[2J\\nb" in result.stdout


def test_yaml_output_keeps_text_that_kubernetes_would_take_for_a_number(capsys):
    texts = ["y", "on", "1e3", "0o7", "1_0", "", "null"]
    render.print_yaml(texts)
    assert next(read_yaml("", capsys.readouterr().out))[0] == texts


def test_offline_imports_no_cloud_sdk():
    command = [sys.executable, "-X", "importtime", "-m", "autoscaler_adapter", "template", *DEMO]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert "pydantic" in imported
    assert not imported & {"boto3", "botocore", "google", "azure", "oci", "hcloud", "kubernetes", "grpc"}
