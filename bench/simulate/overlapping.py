"""Replays of pods that all differ in size, and all run at the same time."""

import random
import time
from collections.abc import Iterable

from autoscaler_adapter.model.config import Config, Consolidation
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.trace import TracePod
from autoscaler_adapter.quantity import MIB
from autoscaler_adapter.simulation.replay import Replay
from autoscaler_adapter.simulation.scenario import Scenario
from bench.planner.world import MACHINES, hami, pool_of

ARRIVALS = {"at once": 0, "minutes": 300, "hours": 3 * 3600}
"""Within how many seconds the pods arrive."""
_HOUR = 3600


def scenario_of(pods: int, within: int, seed: int, *, replaces: bool) -> Scenario:
    """Returns pods that run until the last has arrived, and then for one to two hours more."""
    rng, sharing, rows = random.Random(seed), hami("spread"), []
    for at, start in enumerate(sorted(rng.randint(0, within) for _ in range(pods))):
        requests = {
            "cpu": rng.randint(200, 3000),
            "memory": rng.randint(1000, 8000) * MIB,
            "nvidia.com/gpu": 1,
            "nvidia.com/gpumem": rng.randint(1000, 15000),
        }
        seconds = within - start + rng.randint(_HOUR, 2 * _HOUR)
        rows.append(TracePod(f"pod-{at}", start, seconds, FrozenMap(requests)))
    pools = tuple(pool_of(machine, sharing) for machine in MACHINES)
    return Scenario(tuple(rows), pools, Config(consolidation=Consolidation(replace=replaces)), sharing)


def _measure(scenario: Scenario) -> tuple[float, int]:
    began = time.process_time()
    loops = Replay(scenario).run().loops
    return time.process_time() - began, loops


def report(arrivals: Iterable[str], pods: int, seed: int) -> None:
    print(f"{'arrival':10}{'replace':8}{f'{pods // 10} pods':>22}{f'{pods} pods':>22}{'ratio':>8}")
    for label in arrivals:
        for replaces in (False, True):
            small, large = (
                _measure(scenario_of(count, ARRIVALS[label], seed, replaces=replaces))
                for count in (pods // 10, pods)
            )
            cells = "".join(f"{seconds:8.1f} s{loops:6} loops" for seconds, loops in (small, large))
            print(f"{label:10}{replaces!s:8}{cells}{large[0] / small[0]:8.1f}", flush=True)
