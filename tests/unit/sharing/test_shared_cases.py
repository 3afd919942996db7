"""Set-ups after public reports, each with its right result in an `# Expect:` line."""

import json
import re

import pytest
from click.testing import CliRunner

from autoscaler_adapter.cli.main import cli
from tests.support.shared import ROOT

KINDS = ("mig-", "replicas-", "clusterpolicy-", "gke-", "live-", "hami-", "stale-", "volcano-")
CASES = [
    path for path in sorted((ROOT.parent / "shared/cases").glob("*.yaml")) if path.name.startswith(KINDS)
]


def gpus_of(node):
    amounts = node["status"]["allocatable"]
    return {
        name: int(n) for name, n in amounts.items() if name.startswith(("nvidia.com/gpu", "nvidia.com/mig-"))
    }


@pytest.mark.skipif(not CASES, reason="../shared/cases is absent")
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_reported_set_up_gives_the_right_result(path):
    want = json.loads(re.search(r"^# Expect: (.*)", path.read_text(), re.MULTILINE)[1])
    arguments = [want["command"], "--offline", "-f", str(path), "-o", "json"]
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert "never" not in want or want["never"] not in result.stdout
    if want.get("orRefusal") and result.exit_code == 1:
        return
    assert result.exit_code == 0, result.output
    got = json.loads(result.stdout)
    if "offers" in want:
        assert {n["metadata"]["labels"]["claudie.io/nodepool"]: gpus_of(n) for n in got["items"]} == want[
            "offers"
        ]
    assert got.get("scaleUp") == want.get("scaleUp")
    assert len(got.get("placements", ())) >= want.get("placedAtLeast", 0)
