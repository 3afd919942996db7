"""A pool whose cards' memory is unknown is kept from the pods that ask for an amount of it."""

import json

import pytest
import yaml
from click.testing import CliRunner

from autoscaler_adapter.cli.main import cli
from autoscaler_adapter.model.machine import GpuModel
from autoscaler_adapter.pools.prices import pod_price
from tests.support import dra
from tests.support.builders import a_pool
from tests.support.planning import gpu_pod, manifest_document
from tests.support.tabletop import Tabletop

UNKNOWN = a_pool("unknown", model=GpuModel("X", "NVIDIA X"), price=0.1)
FIX = "pools.gpu.gpu.memoryMiB"
DRA = {"mode": "dra", "consumableShares": "memory"}
SIZED = dra.exactly(capacity={"memory": "500Gi"})
BY_SELECTOR = dra.exactly("device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('500Gi')) > 0")


def pod(limits=(), annotations=(), **spec):
    container = {"name": "main", "image": "any", "resources": {"limits": dict(limits)}}
    metadata = {"name": "pod", "annotations": dict(annotations)}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": [container], **spec},
    }


def hami(**amounts):
    return [pod({"nvidia.com/gpu": 1} | {f"nvidia.com/{k.replace('_', '-')}": v for k, v in amounts.items()})]


def volcano(name, amount):
    return [pod({"volcano.sh/vgpu-number": 1, f"volcano.sh/vgpu-{name}": amount}, schedulerName="volcano")]


def kai(name, amount):
    return [pod(annotations={name: amount}, schedulerName="kai-scheduler")]


def claiming(*requests):
    return [dra.claim_template(*requests), pod(**dra.from_template())]


def run(folder, sharing, objects, *command):
    config = {"sharing": sharing, "pools": {"gpu": {"gpu": {"count": 2, "model": "Z9"}}}}
    config |= {"apiVersion": "autoscaler-adapter/v1", "kind": "Config"}
    (folder / "all.yaml").write_text(
        yaml.safe_dump_all([manifest_document(gpu="m5.xlarge"), config, *objects])
    )
    return CliRunner().invoke(cli, [*command, "--offline", f"--file={folder / 'all.yaml'}"])


@pytest.mark.parametrize(
    ("sharing", "objects"),
    [
        ({"mode": "hami"}, hami(gpumem=500000)),
        ({"mode": "hami", "defaultMemory": 500000}, hami()),
        ({"mode": "volcano"}, volcano("memory", 500000)),
        ({"mode": "volcano", "gpuMemoryFactor": 7}, volcano("memory", 50000)),
        ({"mode": "kai"}, kai("gpu-memory", "500000")),
        (DRA, claiming(SIZED)),
        (DRA, claiming(dra.exactly(), SIZED)),
        (DRA, claiming([SIZED, SIZED])),
        ({"mode": "dra"}, claiming(SIZED)),
        ({"mode": "dra"}, claiming(BY_SELECTOR)),
    ],
)
def test_a_pod_that_needs_the_figure_gets_no_node_and_is_told_what_to_set(tmp_path, sharing, objects):
    plan = json.loads(run(tmp_path, sharing, objects, "plan", "-ojson").stdout)
    assert not plan["scaleUp"]
    assert "gpu.memoryMiB" in json.dumps(plan["unplaceable"])
    assert "gpu.memoryMiB" in run(tmp_path, sharing, objects, "explain", "pod").stdout


@pytest.mark.parametrize(
    ("sharing", "objects"),
    [
        ({"mode": "none"}, hami()),
        ({"mode": "time-slicing", "replicas": 2}, hami()),
        ({"mode": "mps", "replicas": 2}, hami()),
        ({"mode": "hami"}, hami(gpumem_percentage=50)),
        ({"mode": "volcano"}, volcano("memory-percentage", 50)),
        ({"mode": "kai"}, kai("gpu-fraction", "0.5")),
        (DRA, claiming()),
    ],
)
def test_a_pod_that_does_without_the_figure_gets_its_node(tmp_path, sharing, objects):
    assert json.loads(run(tmp_path, sharing, objects, "plan", "-ojson").stdout)["scaleUp"] == {"gpu": 1}


def test_simulate_does_not_run_such_a_pod_on_a_node_that_another_bought(tmp_path):
    trace, events = tmp_path / "trace.csv", tmp_path / "events"
    trace.write_text(
        "name,start,seconds,nvidia.com/gpu,nvidia.com/gpumem\nwhole,0,2000,1,\nsized,600,60,1,500000\n"
    )
    options = f"--trace={trace}", f"--events={events}", "--no-baselines"
    result = run(tmp_path, {"mode": "hami"}, [], "simulate", *options)
    bound = [
        each["pod"] for each in map(json.loads, events.read_text().splitlines()) if each["event"] == "bind"
    ]
    assert bound == ["whole"]
    assert FIX in result.output


def test_serve_caps_the_pool_until_a_live_node_tells_the_figure():
    top = Tabletop(UNKNOWN)
    top.pod("sized", 9000, count=2)
    assert top.settle(loops=8) == {"unknown": (0, 0)}
    top.node("unknown", "n", cards=False)
    top.register("n", 15360)
    assert top.settle(loops=3) == {"unknown": (2, 2)}


def test_the_pool_does_not_make_such_a_pod_free():
    assert pod_price(gpu_pod(mem=7680), [UNKNOWN, a_pool()]) == 0.5
