"""`make demo-live`: the status page of a simulated cluster, which runs until it is stopped."""

import itertools
import random
import signal
import time
from contextlib import suppress

import click

from autoscaler_adapter.checks.setup import Setup
from autoscaler_adapter.errors import AdapterError
from autoscaler_adapter.model.address import Address
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.trace import TracePod
from autoscaler_adapter.simulation.replay import Replay
from autoscaler_adapter.simulation.scenario import Flags, Scenario
from autoscaler_adapter.status.board import Board
from autoscaler_adapter.status.observation import Observation
from autoscaler_adapter.status.server import StatusServer
from autoscaler_adapter.wiring.pools import PoolResolver, Sources
from demo.tour import EXAMPLES

MINUTE, DAY = 60, 86400
HEAD_START = 30 * MINUTE
"""This much runs at once, so that the first look finds a cluster at work."""
FLAGS = Flags(scale_down_unneeded_time=3 * MINUTE, scale_down_delay_after_add=3 * MINUTE)
# Name, minutes between bursts, most pods in one, minutes that each runs, cards, and MiB on each card.
WORKLOADS = (
    ("chat", 8, 3, 30, 1, 9000),
    ("embeddings", 7, 2, 25, 1, 3000),
    ("notebook", 5, 1, 30, 1, 5000),
    ("fine-tune", 30, 1, 30, 2, 14000),
    ("evaluation", 60, 1, 15, 1, 40000),
)


def a_day_of_pods(seed):
    chance, pods = random.Random(seed), []
    for name, between, most, runs, cards, memory in WORKLOADS:
        asks = {"cpu": 1000, "memory": 4 * 2**30, "nvidia.com/gpu": cards, "nvidia.com/gpumem": memory}
        numbers, start = itertools.count(1), 0
        while start < DAY:
            for number in itertools.islice(numbers, chance.randint(1, most)):
                seconds = round(runs * MINUTE * chance.uniform(0.4, 1.6))
                pods.append(TracePod(f"{name}-{number}", start, seconds, FrozenMap(asks)))
            start += round(between * MINUTE * chance.uniform(0.3, 1.7))
    return tuple(sorted(pods, key=lambda pod: pod.start))


class LiveCluster:
    """Replays one day after another on the example pools, `speed` times as fast as life."""

    def __init__(self, speed):
        files = str(EXAMPLES / "input-manifest.yaml"), str(EXAMPLES / "config.yaml")
        resolver = PoolResolver(Sources(files, offline=True))
        self._resolution, self._config, self._speed = resolver.resolve(), resolver.inputs.config, speed
        self._began = self._looped_at = time.time() - HEAD_START
        self._replay = self._day(0)
        self.board = Board(self._observe, self._setup)

    def run(self, on_air):
        """Never returns. It calls `on_air` once, after the head start."""

        def after_loop(_ended):
            nonlocal on_air
            self.board.watch()
            self._looped_at = self._replay.clock()
            if self._looped_at - self._began >= HEAD_START:
                on_air = on_air and on_air()
                time.sleep(FLAGS.scan_interval / self._speed)

        for day in itertools.count(1):
            self._replay.run(after_loop)
            self._replay = self._day(day)

    def _day(self, number):
        pools, sharing = self._resolution.pools, self._resolution.sharing
        scenario = Scenario(a_day_of_pods(number), pools, self._config, sharing, flags=FLAGS)
        return Replay(scenario, skip_loops=False, epoch=self._looped_at)

    def _observe(self):
        replay = self._replay
        return Observation(
            now=replay.clock(),
            pools=replay.provider.views(),
            steering=replay.core.bounds_policy.statuses,
            decision=replay.core.decision,
            config=self._config,
            called_seconds_ago=max(replay.clock() - self._looped_at, 0),
        )

    def _setup(self):
        decision = self._replay.core.decision
        return Setup(self._resolution, self._config, decision.node_states.cluster, (), decision.at)


@click.command(help=__doc__)
@click.option("--port", type=click.IntRange(0, 65535), default=8089, show_default=True)
@click.option("--speed", type=click.IntRange(1), default=20, show_default=True, help="Times as fast as life.")
def main(port, speed):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cluster = LiveCluster(speed)
    try:
        server = StatusServer(Address("127.0.0.1", port), cluster.board)
    except AdapterError:
        raise click.ClickException(f"cannot listen on port {port}; try make demo-live DEMO_PORT=0") from None

    def on_air():
        server.start()
        url = f"http://127.0.0.1:{server.server_address[1]}/"
        click.echo(f"A simulated cluster, {speed} times as fast as life, is at {url}\nCtrl-C stops it.")

    with suppress(KeyboardInterrupt):
        cluster.run(on_air)


if __name__ == "__main__":
    main()
