"""Pods of mixed sizes that come and go, by a seed."""

import math
import random
import time

POOLS = {"t4": 0, "a10g": 0, "cpu": 0}
"""No pod here can use the last."""
MAX_SIZE = 20
_MOST_PODS = 16
_GHOST_SECONDS = 120
_ASKS = {
    "small": {"mem": 3000},
    "half": {"mem": 7000},
    "large": {"mem": 9000},
    "beyond-a-t4": {"mem": 20000},
    "quarter": {"percent": 25},
    "hot": {"mem": 2000, "cores": 40},
    "busy": {"mem": 1000, "cpu": "1500m"},
    "whole": {},
}


class Churn:
    """One more pod, which no card can hold, waits throughout."""

    def __init__(self, world, seed):
        self._world, self._random = world, random.Random(seed)
        self.hami_restarts = 0
        for name, asked in _ASKS.items():
            world.submit(name, 0, **asked)
        world.submit("hopeless", mem=30000)

    def play(self, events, seconds_apart):
        world = self._world
        for _ in range(events):
            present = [name for name in _ASKS for _ in range(world.replicas[name])]
            leaves = self._random.random() < len(present) / _MOST_PODS
            name = self._random.choice(present if leaves else list(_ASKS))
            world.scale(name, world.replicas[name] + (-1 if leaves else 1))
            world.check_sound()
            time.sleep(seconds_apart)

    def settle(self, quiet_seconds):
        """Every pod that can run does, and then nodes are merged with no need to buy one back."""
        world = self._world
        self._wait_until_all_run(for_seconds=6)
        bought, until = world.bought(), time.monotonic() + quiet_seconds
        world.wait_for(lambda: time.monotonic() > until, "the quiet to end", quiet_seconds + 10)
        self._wait_until_all_run(for_seconds=2)
        assert world.bought() == bought, f"a node was bought with no new pod\n{world.report()}"
        assert "cpu" not in world.cloud.launched.values(), f"a useless pool grew\n{world.report()}"
        assert all(size <= MAX_SIZE for _, size in world.cloud.resizes), world.report()

    def end(self):
        for name in _ASKS:
            self._world.scale(name, 0)
        self._world.wait_for(lambda: self._world.cloud.sizes == POOLS, "every pool to empty", 300, hold=5)
        self._world.check_logs()

    def _wait_until_all_run(self, for_seconds):
        world, logged = self._world, len(self._world.adapter.output())
        suspect_at = time.monotonic() + _GHOST_SECONDS if world.plane.restarts else math.inf

        def all_run():
            nonlocal suspect_at
            # HAMi never frees a pod that came and went while its own watch was down. A restart cures that,
            # and would not cure a wrong plan.
            if time.monotonic() > suspect_at and "but still waits" in world.adapter.output()[logged:]:
                suspect_at = math.inf
                self.hami_restarts += 1
                world.restart_hami()
            return world.waiting() == 1

        world.wait_for(all_run, "every placeable pod to run", 300, for_seconds)
