"""Prints the processor time of a replay of overlapping pods, and how it grows with ten times the pods."""

import argparse
import logging

from bench.simulate.overlapping import ARRIVALS, report

parser = argparse.ArgumentParser(prog="python -m bench.simulate", description=__doc__)
parser.add_argument("--only", choices=ARRIVALS, help="within what time the pods arrive")
parser.add_argument("--pods", type=int, default=1000, help="in the larger trace")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
logging.disable(logging.WARNING)
report([arguments.only] if arguments.only else ARRIVALS, arguments.pods, arguments.seed)
