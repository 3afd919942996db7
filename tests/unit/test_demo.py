import re
import subprocess
import sys

from tests.support.shared import ROOT


def test_the_demo_shows_templates_a_plan_and_grown_pools():
    output = subprocess.check_output([sys.executable, "-m", "demo.tour"], cwd=ROOT, text=True)
    assert re.search(r"^t4x4 +0-4 +48 +\S+ +40 +61440 +400$", output, re.MULTILINE)
    assert "needs 100000 MiB on one card" in output
    assert re.search(r"^l4 +0 -> 2 +simulated://l4/2 +(running|creating)$", output, re.MULTILINE)
    in_the_readme = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert set(in_the_readme.splitlines()) <= set(output.splitlines())
