"""What some pods would cost on new nodes of their own, remembered from pass to pass."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from autoscaler_adapter.planner.binpacking import pack
from autoscaler_adapter.planner.equivalence import PodClass
from autoscaler_adapter.planner.options import ExpansionOption

_MOST_NEW_NODES = 8
_MOST_REMEMBERED = 20_000
_PODS_PER_PASS = 400
"""Packing is the costly part, so a pass packs only so many pods. The next one goes on."""


class Prices:
    """Prices pods on the pools that can grow, and whose price is known."""

    def __init__(self) -> None:
        self.offers = object()
        """Changes when an answer may have."""
        self._limits: dict[ExpansionOption, int] = {}
        self._total = self._budget = 0
        self._offers: object = None
        self._known: dict[Hashable, float] = {}

    def begin_pass(self, options: Sequence[ExpansionOption], nodes_allowed: int) -> None:
        self._total, self._budget = min(nodes_allowed, _MOST_NEW_NODES), _PODS_PER_PASS
        self._limits = {
            option: min(option.headroom, self._total)
            for option in options
            if option.headroom and self._total and option.supply.pool.price_per_hour > 0
        }
        offers = [
            (each.id, each.cost, limit, each.info.free, each.info.cards)
            for each, limit in self._limits.items()
        ]
        if offers != self._offers or len(self._known) > _MOST_REMEMBERED:
            self._offers, self.offers, self._known = offers, object(), {}

    def least(self, priority: int) -> float:
        """Returns the hourly price of the cheapest GPU node, in the pools of at least this priority."""
        pools = (option.supply.pool for option in self._limits if option.priority >= priority)
        return min((pool.price_per_hour for pool in pools if pool.gpus), default=math.inf)

    def of(self, pods: Iterable[PodClass], priority: int) -> float | None:
        """Returns the hourly price of nodes that hold the pods, in the pools of at least this priority.

        It is infinite if there are none, and None if this pass has no time left to find out.
        """
        wanted = Counter(pods)
        key = priority, frozenset(wanted.items())
        if key not in self._known:
            if self._budget <= 0:
                return None
            self._budget -= wanted.total()
            limits = {option: limit for option, limit in self._limits.items() if option.priority >= priority}
            packing = pack(wanted, limits, self._total)
            price = sum(option.supply.pool.price_per_hour * n for option, n in packing.nodes().items())
            self._known[key] = math.inf if packing.left else price
        return self._known[key]
