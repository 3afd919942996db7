"""What some pods would cost on new nodes of their own, remembered from pass to pass."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from autoscaler_adapter.model.cluster import DaemonSet
from autoscaler_adapter.model.plan import Supply
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.planner.binpacking import pack
from autoscaler_adapter.planner.equivalence import PodClass
from autoscaler_adapter.planner.options import WHOLE, ExpansionOption, Footprint

_MOST_NEW_NODES = 8
_MOST_REMEMBERED = 20_000
_PODS_PER_PASS = 400
"""Packing is the costly part, so a pass packs only so many pods. The next one goes on."""


class Prices:
    """Prices pods, by the hour, on the pools that can grow and whose price is known."""

    def __init__(self) -> None:
        self.version = 0
        """Rises when an answer may have changed."""
        self._basis: object = None
        self._limits: dict[str, int] = {}
        self._pools: list[Pool] = []
        self._options: Callable[[], Sequence[ExpansionOption]] = list
        self._total = self._budget = 0
        self._known: dict[Hashable, float] = {}

    def begin_pass(
        self,
        supplies: Sequence[Supply],
        daemon_sets: Mapping[str, DaemonSet],
        nodes_allowed: int,
        options: Callable[[], Sequence[ExpansionOption]],
    ) -> None:
        """Takes in what can be had now. Most passes ask nothing new, and never call `options`."""
        self._total, self._budget, self._options = (
            min(nodes_allowed, _MOST_NEW_NODES),
            _PODS_PER_PASS,
            options,
        )
        self._limits = {
            each.pool.id: limit
            for each in supplies
            if (limit := min(each.max_size - each.size, self._total)) > 0
            and not each.paused
            and each.pool.price_per_hour > 0
        }
        self._pools = [each.pool for each in supplies if each.pool.id in self._limits]
        basis = self._pools, self._limits, self._total, daemon_sets
        if basis != self._basis or len(self._known) > _MOST_REMEMBERED:
            self._basis, self._known = basis, {}
            self.version += 1

    def least(self, priority: int) -> float:
        """Returns the price of the cheapest GPU node, in the pools of at least this priority."""
        prices = (pool.price_per_hour for pool in self._pools if pool.gpus and pool.priority >= priority)
        return min(prices, default=math.inf)

    def share(self, pod_class: PodClass) -> float:
        """Returns the price of the part of a node that one such pod uses, in the pool where that is least."""
        if pod_class not in self._known:
            uses = ((each, each.footprint(pod_class)) for each in self._options() if each.id in self._limits)
            parts = [
                o.supply.pool.price_per_hour * max(u.shares) for o, u in uses if isinstance(u, Footprint)
            ]
            self._known[pod_class] = min(parts, default=0.0) / WHOLE
        return self._known[pod_class]

    def of(self, pods: Iterable[PodClass], priority: int) -> float | None:
        """Returns the price of nodes that hold the pods, in the pools of at least this priority.

        It is infinite if there are none, and None if this pass has no time left to find out.
        """
        wanted = Counter(pods)
        key = priority, frozenset(wanted.items())
        if key not in self._known:
            if self._budget <= 0:
                return None
            self._budget -= wanted.total()
            options = (each for each in self._options() if each.priority >= priority)
            packing = pack(wanted, {each: self._limits.get(each.id, 0) for each in options}, self._total)
            price = sum(option.supply.pool.price_per_hour * n for option, n in packing.nodes().items())
            self._known[key] = math.inf if packing.left else price
        return self._known[key]
