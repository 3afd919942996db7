"""How plans fare when nodes come up one by one, and pods reach HAMi in an order of their own."""

import random
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from autoscaler_adapter.model.cluster import Cluster, Pod
from autoscaler_adapter.model.plan import Supply
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.planner.equivalence import Keys, PodClasses
from autoscaler_adapter.planner.node_info import NodeInfo
from autoscaler_adapter.planner.planner import Planner
from autoscaler_adapter.sharing.modes import sharing_for
from bench.planner.cost import small_case
from bench.planner.world import NO_MAX, hami, pool_of, waiting_pods_of


class Outcome(NamedTuple):
    first_cost: float
    final_cost: float
    nodes: int
    empty_nodes: int


def play(pools: Sequence[Pool], pods: Sequence[Pod], rng: random.Random) -> Outcome:
    """Buys what each plan says, and plans again after each node has taken the pods that fit it."""
    waiting, by_id = list(pods), {pool.id: pool for pool in pools}
    coming: Counter[str] = Counter()
    costs, nodes, empty = [], 0, 0
    while waiting or coming:
        # Nodes that are up are left out: no pod that still waits fits them.
        supplies = [Supply(pool, coming[pool.id], NO_MAX, upcoming=coming[pool.id]) for pool in pools]
        plan = Planner(Cluster(), supplies, sharing=pools[0].sharing).plan(waiting)
        coming.update(plan.scale_up)
        costs.append(plan.cost_per_hour)
        arrived = rng.choice(sorted(coming.elements()))
        coming -= Counter([arrived])
        left = _refused_by(by_id[arrived], rng.sample(waiting, len(waiting)))
        nodes, empty, waiting = nodes + 1, empty + (len(left) == len(waiting)), left
    return Outcome(costs[0], sum(costs), nodes, empty)


def _refused_by(pool: Pool, queue: Sequence[Pod]) -> list[Pod]:
    assert pool.gpus
    system, shapes = sharing_for(pool.sharing), PodClasses()
    host, refused = NodeInfo.of(pool.template, system, system.new_cards(pool.gpus), (), shapes), []
    for pod in queue:
        after = host.with_pod(shapes.of(pod, Keys(frozenset(), frozenset())))
        if isinstance(after, NodeInfo):
            host = after
        else:
            refused.append(pod)
    return refused


def report(seeds: range) -> None:
    print(f"Nodes and pods in random order, planning again after each node, {len(seeds)} cases")
    print(f"{'card policy':12}{'nodes':>8}{'left empty':>12}{'first plan enough':>19}{'mean extra cost':>17}")
    for policy in ("binpack", "spread"):
        outcomes = []
        for seed in seeds:
            machines, pods = small_case(seed)
            pools = [pool_of(machine, hami(policy)) for machine in machines]
            outcomes.append(play(pools, waiting_pods_of(pods.elements()), random.Random(seed)))
        nodes, empty = sum(each.nodes for each in outcomes), sum(each.empty_nodes for each in outcomes)
        enough = sum(each.final_cost == each.first_cost for each in outcomes)
        extra = fmean(each.final_cost / each.first_cost - 1 for each in outcomes)
        print(f"{policy:12}{nodes:8}{empty:12}{enough:19}{extra:17.1%}")
    print()
