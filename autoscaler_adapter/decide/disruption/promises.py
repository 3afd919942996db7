"""Brings the cluster to rest where the scheduler does not do what a drain's trial foresaw."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from autoscaler_adapter.decide.decision_pass import Pass
from autoscaler_adapter.decide.disruption.command import Disruption
from autoscaler_adapter.decide.disruption.replacement import still_to_buy
from autoscaler_adapter.model.cluster import Pod
from autoscaler_adapter.model.reasons import Reason, Stay

_HALF_A_CENT = 0.005


class _Promise(NamedTuple):
    cost: float
    node: str
    until: float


class Promises:
    """Each move promises an hourly cost. While demand stays as it is, the next must promise a lower one.

    Only finitely many costs can be promised, so the moves end, whatever the scheduler does.
    """

    def __init__(self) -> None:
        self._lowest: _Promise | None = None
        self._demand: object = None
        self.calm_since = 0.0
        """When demand last changed."""

    def follow(self, this: Pass, waiting: Iterable[Pod], stand_ins: Sequence[Pod]) -> None:
        """Forgets the promise once demand has changed. Call it only while no pod is between nodes."""
        pods = sum(each.live.workloads_hash for each in this.members.values())
        pods += sum(hash(pod.workload) for pod in waiting)
        pools = [(key, s.pool.price_per_hour, s.max_size, not s.paused) for key, s in this.supplies.items()]
        demand = pods, len(stand_ins), pools, this.config
        if demand != self._demand or (self._lowest and this.now >= self._lowest.until):
            self.forget()
        if demand != self._demand:
            self._demand, self.calm_since = demand, this.now

    def forget(self) -> None:
        self._lowest = None

    def record(self, this: Pass, node: str, cost: float) -> None:
        """Takes note of a move that has begun to evict, or that has bought in vain."""
        if self._lowest is None or cost < self._lowest.cost:
            self._lowest = _Promise(cost, node, this.now + this.timings.promise)

    def objection(self, cost: float) -> Reason | None:
        """Returns a reason against a move after which the cluster would cost this much, if there is one."""
        if self._lowest is None or cost < self._lowest.cost - _HALF_A_CENT:
            return None
        return Reason(Stay.NO_GAIN, self._lowest.node, until=self._lowest.until)


def cost_after(this: Pass, disruptions: Iterable[Disruption]) -> float:
    """Returns the hourly cost of the GPU pools once the disruptions are done."""
    pools, members = this.nodes.pools, this.members
    cost = sum(member.price for member in members.values())
    cost += sum(each.pool.price_per_hour * each.upcoming for each in pools.values() if each.pool.gpus)
    for each in disruptions:
        cost -= sum(members[name].price for name in each.nodes if name in members)
        cost += sum(pools[key].pool.price_per_hour * n for key, n in still_to_buy(this, each).items())
    return cost
