"""The planner's purchase beside the exact optimum, on small cases."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, quantiles

from autoscaler_adapter.model.cluster import Cluster
from autoscaler_adapter.model.plan import Plan, Supply
from autoscaler_adapter.planner.planner import Planner
from bench.planner.optimum import cheapest, holds
from bench.planner.world import MACHINES, NO_MAX, Machine, Wish, hami, pool_of, random_wish, waiting_pods_of

_ROUNDING = 1e-6


def small_case(seed: int) -> tuple[list[Machine], Counter[Wish]]:
    """Two to four pools, and either up to 30 pods of a few shapes or up to 12 that all differ."""
    rng = random.Random(seed)
    machines = rng.sample(MACHINES, rng.randint(2, 4))
    shapes, most = (rng.randint(6, 12), 1) if seed % 3 == 0 else (rng.randint(2, 5), 6)
    pods: Counter[Wish] = Counter()
    while len(pods) < shapes:
        wish = random_wish(rng)
        if any(holds(machine, [wish]) for machine in machines):
            pods[wish] = rng.randint(1, most)
    return machines, pods


def planned(machines: Sequence[Machine], pods: Counter[Wish], card_policy: str) -> Plan:
    sharing = hami(card_policy)
    supplies = [Supply(pool_of(machine, sharing), max_size=NO_MAX) for machine in machines]
    return Planner(Cluster(), supplies, sharing=sharing).plan(waiting_pods_of(pods.elements()))


def report(seeds: range) -> None:
    cases = [small_case(seed) for seed in seeds]
    optima = [cheapest(*case) for case in cases]
    print(f"Cost above the exact optimum, {len(cases)} cases")
    print("card policy     mean    95th   worst  optimal  above one pool  ms a plan")
    for policy in ("binpack", "spread"):
        started = time.process_time()
        plans = [planned(*case, policy) for case in cases]
        milliseconds = 1000 * (time.process_time() - started) / len(cases)
        gaps = [plan.cost_per_hour / optimum - 1 for plan, optimum in zip(plans, optima, strict=True)]
        if any(plan.unplaceable for plan in plans) or min(gaps) < -_ROUNDING:
            raise RuntimeError("a plan leaves a pod out, or costs less than is possible")
        beaten = sum(
            _one_pool_is_cheaper(*case, policy, plan) for case, plan in zip(cases, plans, strict=True)
        )
        optimal = sum(gap < _ROUNDING for gap in gaps)
        spread = f"{fmean(gaps):8.2%}{quantiles(gaps, n=20)[-1]:8.1%}{max(gaps):8.1%}"
        print(f"{policy:12}{spread}{optimal:9}{beaten:16}{milliseconds:11.1f}")
    print()


def _one_pool_is_cheaper(machines: Sequence[Machine], pods: Counter[Wish], policy: str, plan: Plan) -> bool:
    alone = (planned([machine], pods, policy) for machine in machines)
    return any(not each.unplaceable and each.cost_per_hour < plan.cost_per_hour - _ROUNDING for each in alone)
