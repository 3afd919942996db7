import subprocess
import sys

from tests.support.shared import ROOT


def generated(root):
    return {path.name: path.read_text() for path in (root / "autoscaler_adapter/_proto").glob("*_pb2.py*")}


def test_the_committed_code_is_what_the_proto_files_generate(tmp_path):
    sources = [path.relative_to(ROOT) for path in sorted((ROOT / "proto").glob("*.proto"))]
    options = ["-Iautoscaler_adapter/_proto=proto", f"--python_out={tmp_path}", f"--pyi_out={tmp_path}"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, *sources], cwd=ROOT, check=True)
    assert generated(tmp_path) == generated(ROOT), "run `make proto`"
