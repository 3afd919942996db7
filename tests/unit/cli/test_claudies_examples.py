"""Claudie's own examples for its smaller clouds, with no credentials and no Config."""

import json

import pytest
from click.testing import CliRunner

from autoscaler_adapter.cli.main import cli
from tests.support.shared import DATA, needs_shared_data


@needs_shared_data
@pytest.mark.parametrize(
    ("example", "expected"),
    [
        ("docs-gpu-exoscale", [("2", None), ("12", "16384")]),
        ("docs-verda-autoscaled", [("4", None), ("30", "183359")]),
        ("docs-cloudrift-gpu-autoscaled", [("7", "24564"), ("7", "32607")]),
        ("docs-ovh-autoscaled", [("2", None), ("2", None)]),
    ],
)
def test_every_pool_gets_a_template_offline(example, expected):
    path = DATA / "manifests" / f"{example}.yaml"
    options = ["--all", "--offline", "--sharing", "hami", "-o", "json"]
    result = CliRunner().invoke(cli, ["template", "-f", str(path), *options])
    assert result.exit_code == 0, result.stderr
    capacities = [node["status"]["capacity"] for node in json.loads(result.stdout)["items"]]
    assert [(each["cpu"], each.get("nvidia.com/gpumem")) for each in capacities] == expected
