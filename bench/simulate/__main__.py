"""Prints the processor time of a replay, and how it grows with ten times the pods."""

import argparse
import logging
import time
from dataclasses import replace

from autoscaler_adapter.cli.simulate import read_scenario
from autoscaler_adapter.simulation.replay import Replay
from autoscaler_adapter.simulation.scenario import Flags
from autoscaler_adapter.wiring.pools import Sources

parser = argparse.ArgumentParser(prog="python -m bench.simulate", description=__doc__)
parser.add_argument("--file", required=True, help="the pools and Config")
parser.add_argument("--trace", required=True)
parser.add_argument("--pods", type=int, default=1000, help="how many, from the middle of the trace")
arguments = parser.parse_args()
scenario, _ = read_scenario(Sources((arguments.file,), offline=True), arguments.trace, 180.0, Flags())
logging.disable(logging.WARNING)


def seconds(label, rows):
    """Replays the rows, with none running for more than an hour after the last has appeared."""
    end = rows[-1].start + 3600
    rows = tuple(replace(row, seconds=min(row.seconds, end - row.start)) for row in rows)
    began = time.process_time()
    loops = Replay(replace(scenario, trace=rows)).run().loops
    spent = time.process_time() - began
    print(f"{label}: {len(rows)} pods, {loops} loops, {spent:.1f} s")
    return spent


rows = scenario.trace[max(len(scenario.trace) - arguments.pods, 0) // 2 :][: arguments.pods]
tenth = len(rows) // 10
whole = seconds("all", rows)
shorter = sum(seconds("a tenth of the time", rows[at * tenth :][:tenth]) for at in (1, 4, 7)) / 3
sparser = seconds("every tenth pod", rows[::10])
print(f"ten times as long: {whole / shorter:.1f} times the time; ten times as dense: {whole / sparser:.1f}")
