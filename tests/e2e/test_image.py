"""Runs the Dockerfile's build stage in a folder, with no container engine. It downloads packages."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.processes import Program, free_port, listens
from tests.support.shared import ROOT

pytestmark = pytest.mark.e2e


def build(source, prefix):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    for line in (ROOT / "Dockerfile").read_text().split("\nFROM ")[1].splitlines():
        instruction, _, rest = line.partition(" ")
        if instruction == "RUN":
            command = rest.replace("/opt/adapter", str(prefix))
            subprocess.run(command, shell=True, check=True, cwd=source, env=environment)
        elif instruction == "COPY":
            for name in rest.split()[:-1]:
                if (ROOT / name).is_dir():
                    ignored = shutil.ignore_patterns("__pycache__", "*.egg-info")
                    shutil.copytree(ROOT / name, source / name, ignore=ignored)
                else:
                    shutil.copy(ROOT / name, source)


def test_what_the_dockerfile_installs_serves_and_writes_no_file(tmp_path):
    source, prefix, port = tmp_path / "source", tmp_path / "adapter", free_port()
    source.mkdir()
    build(source, prefix)
    shutil.rmtree(source)
    installed = set(prefix.rglob("*"))
    serve = Program(
        tmp_path / "serve.log",
        *(prefix / "bin" / "autoscaler-adapter", "serve", "--offline"),
        *("-f", ROOT / "manifests" / "examples" / "input-manifest.yaml"),
        *("--listen", f"127.0.0.1:{free_port()}", "--http-listen", f"127.0.0.1:{port}"),
    )
    ready = f"http://127.0.0.1:{port}/readyz"
    try:
        serve.start().wait_until(lambda: listens(port) and httpx.get(ready, trust_env=False).is_success)
        serve.process.terminate()
        assert serve.process.wait(30) == 0
    finally:
        serve.kill()
    assert set(prefix.rglob("*")) == installed
    shutil.rmtree(prefix)
