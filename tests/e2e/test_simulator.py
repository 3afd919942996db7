"""`simulate` beside the real autoscaler and HAMi, on one short trace."""

import json
import random
import subprocess
import sys
import time
from collections import Counter

import pytest

from tests.e2e.autoscaler import TIMERS
from tests.e2e.kubelets import is_running
from tests.e2e.shapes import GPU, GPUMEM

pytestmark = pytest.mark.e2e

BOOT_SECONDS = 20


def short_trace():
    """Pod name to its start, its seconds and its MiB. The largest pods need the dearer pool."""
    rng = random.Random(1)
    return {
        f"job{at}": (rng.randrange(150), rng.randrange(30, 120), rng.choice((3000, 5000, 7000, 12000, 20000)))
        for at in range(20)
    }


def play(world, trace):
    """Returns the node-seconds until the last node has gone. An evicted pod keeps its progress."""
    began = last = time.monotonic()
    ran, node_seconds = Counter(), 0.0
    while len(world.replicas) < len(trace) or any(world.replicas.values()) or world.cloud.machines:
        time.sleep(0.25)
        world.check_sound()
        step, last = time.monotonic() - last, time.monotonic()
        assert last - began < 900, world.report()
        node_seconds += step * len(world.cloud.machines)
        for pod in filter(is_running, world.kubelets.pods):
            ran[pod["metadata"]["ownerReferences"][0]["name"]] += step
        for name, (start, seconds, mib) in trace.items():
            if name not in world.replicas and last - began >= start:
                world.submit(name, mem=mib)
            elif world.replicas.get(name) and ran[name] >= seconds:
                world.scale(name, 0)
    return node_seconds


def simulated(world, trace):
    rows = [f"{name},{start},{seconds},200m,256Mi,1,{mib}" for name, (start, seconds, mib) in trace.items()]
    path = world.folder / "trace.csv"
    path.write_text("\n".join([f"name,start,seconds,cpu,memory,{GPU},{GPUMEM}", *rows]))
    command = [
        sys.executable,
        "-m",
        "autoscaler_adapter",
        "simulate",
        "--offline",
        "--no-baselines",
        "-ojson",
    ]
    command += [f"--file={world.folder / 'input.yaml'}", f"--trace={path}", f"--boot={BOOT_SECONDS}s"]
    command += ["--stop=0s", *(f"--{name}={value}" for name, value in TIMERS.items())]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_the_simulator_pays_for_as_many_node_seconds_as_the_real_programs(world):
    world.build({"t4": 0, "a10g": 0})
    world.kubelets.boot_seconds = BOOT_SECONDS
    world.start(scale_down=True)
    trace = short_trace()
    real, figures = play(world, trace), simulated(world, trace)
    print(f"real: {real:.0f} node-seconds, {world.bought()} launches; simulated: {figures}")
    assert figures["nodeSeconds"] == pytest.approx(real, rel=0.1)
