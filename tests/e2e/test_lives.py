"""Seeded lives under HAMi, sped up, beside `simulate`."""

import json
import subprocess
import sys
import time
from collections import Counter

import pytest

from tests.e2e.autoscaler import TIMERS
from tests.e2e.shapes import SHAPES, Shape
from tests.e2e.world import OVER_TIME
from tests.lives.life import MACHINES, draw, write

pytestmark = pytest.mark.e2e

SPEED, SECONDS, BOOT_SECONDS = 40, 300, 20
CARD_NAMES = {15360: "NVIDIA-Tesla T4", 23028: "NVIDIA A10G"}


def sped_up(life):
    """An eviction is free, or no replacement would pay within minutes."""
    life["config"]["consolidation"]["evictionCost"] = 0
    for pod in life["pods"]:
        pod |= {"start": pod["start"] // SPEED, "seconds": min(pod["seconds"] // SPEED, SECONDS)}
    for fault in life["faults"]:
        fault["at"] = f"{int(fault['at'][:-1]) // SPEED}s"
    return life | {"boot": BOOT_SECONDS, "stop": life["stop"] // 10}


def simulated(life, folder):
    """Returns the node-seconds, launches and evictions of the life's first SECONDS."""
    command = [sys.executable, "-m", "autoscaler_adapter", "simulate", "--offline", "--no-baselines"]
    command += [*write(life, folder), f"--events={folder / 'events.jsonl'}"]
    subprocess.run([*command, *(f"--{k}={v}" for k, v in TIMERS.items())], capture_output=True, check=True)
    events = map(json.loads, (folder / "events.jsonl").read_text().splitlines())
    events = [each for each in events if each["t"] < SECONDS]
    kinds = Counter(each["event"] for each in events)
    paid = sum({"launch": 1, "delete": -1}.get(e["event"], 0) * (SECONDS - e["t"]) for e in events)
    return round(paid), kinds["launch"], kinds["evict"]


def submit(world, pod, sharing):
    policies = {f"hami.io/{of}-scheduler-policy": sharing[f"{of}SchedulerPolicy"] for of in ("node", "gpu")}
    asked = {"gpus": pod["cards"], "mem": pod["mib"], "cpu": str(pod["cpus"]), "annotations": policies}
    world.submit(pod["name"], kind=pod["owner"], seconds=pod["owner"] == "Job" and pod["seconds"], **asked)


def strike(world, fault):
    if fault["kind"] == "roll":
        world.roll("agent")
        return
    for node in world.nodes_of(fault["pod"]):
        world.kubelets.kill_cards(node, *range(SHAPES[world.cloud.machines[node]].cards))


def played(world, life):
    """Returns the same figures of the real programs."""
    began = last = time.monotonic()
    ran, paid, faults = Counter(), 0.0, list(life["faults"])
    while last - began < SECONDS:
        time.sleep(0.25)
        world.check_sound()
        step, last = time.monotonic() - last, time.monotonic()
        paid += step * len(world.cloud.machines)
        for pod in life["pods"]:
            name = pod["name"]
            ran[name] += step * len(world.pods_of(name))
            if name not in world.replicas and last - began >= pod["start"]:
                submit(world, pod, life["config"]["sharing"])
            elif pod["owner"] != "Job" and world.replicas.get(name) and ran[name] >= pod["seconds"]:
                world.scale(name, 0, pod["owner"])
        for fault in [each for each in faults if last - began >= int(each["at"][:-1])]:
            faults.remove(fault)
            strike(world, fault)
    return round(paid), world.bought(), sum("agent" not in name for name in world.kubelets.evicted.values())


@pytest.mark.parametrize("seed", [54, 201, 213])
def test_a_life_costs_about_as_much_as_in_the_simulator_and_evicts_little(world, monkeypatch, seed):
    life = sped_up(draw(seed))
    assert not any(pod["priority"] or pod["selector"] for pod in life["pods"]), "these are not played here"
    assert all(each["kind"] == "roll" or each.get("cards") == 4 for each in life["faults"]), "nor are these"
    expected = simulated(life, world.folder)
    for pool in life["pools"]:
        kind, cards, mib, cpus, price = map(MACHINES[pool].get, ("type", "cards", "mib", "cpus", "price"))
        monkeypatch.setitem(SHAPES, pool, Shape(kind, cpus, 4 * cpus, price, cards, mib, CARD_NAMES[mib]))
    world.build(dict.fromkeys(life["pools"], 0), max_size=life["pools"], controllers=OVER_TIME)
    world.kubelets.boot_seconds, world.kubelets.stop_seconds = life["boot"], life["stop"]
    if life["daemonSet"]:
        world.submit("agent", kind="DaemonSet", gpus=0, cpu="100m")
    world.start(config=life["config"], scale_down=True)
    real = played(world, life)
    print(f"node-seconds, launches and evictions: {real} real, {expected} simulated")
    world.check_logs()
    # The order in which HAMi binds waiting pods varies, and with it a node or two and their replacement.
    assert real[0] == pytest.approx(expected[0], rel=0.3)
    assert real[2] <= len(life["pods"])
