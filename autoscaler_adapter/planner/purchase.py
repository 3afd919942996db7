"""What to buy beside the nodes that are on their way."""

from collections import Counter
from collections.abc import Mapping, Sequence

from autoscaler_adapter.planner.offers import Offer
from autoscaler_adapter.planner.packing import Packing, pack
from autoscaler_adapter.planner.shapes import Shape

_MAX_ROUNDS = 6


def purchase(wanted: Mapping[Shape, int], offers: Sequence[Offer], total: int) -> Packing:
    """Nodes of both kinds: of each offer, the first are those on their way. At most `total` are bought.

    Steering plans again while the nodes boot, and must then find nothing to add. So the answer is put to
    that test here, until it passes.
    """
    coming = Counter({offer: offer.supply.coming for offer in offers if offer.supply.coming > 0})
    limits = {offer: coming[offer] + offer.headroom for offer in offers}
    buyer = _Buyer(wanted, limits, total + coming.total())
    if not coming and not buyer.afresh().left:
        return buyer.afresh()
    packing = buyer.beside(coming)
    for _ in range(_MAX_ROUNDS):
        if (ordered := coming | packing.nodes()) == coming:
            break
        again = buyer.beside(ordered)
        if again.nodes() <= ordered and again.rank(coming) >= packing.rank(coming):
            break
        packing = again
    return packing


class _Buyer:
    """Its limits count the nodes on their way, so they stay the same as more are ordered."""

    def __init__(self, wanted: Mapping[Shape, int], limits: Mapping[Offer, int], total: int) -> None:
        self._wanted, self._limits, self._total = wanted, limits, total
        self._afresh: Packing | None = None

    def afresh(self) -> Packing:
        """As if nothing had been ordered yet."""
        if self._afresh is None:
            self._afresh = pack(self._wanted, self._limits, self._total)
        return self._afresh

    def beside(self, coming: Counter[Offer]) -> Packing:
        if not coming:
            return self.afresh()
        first = pack(self._wanted, {offer: coming[offer] for offer in self._limits}, coming.total())
        limits = {offer: limit - coming[offer] for offer, limit in self._limits.items()}
        second = pack(first.left, limits, self._total - coming.total())
        stepwise = Packing(first.batches + second.batches, second.left)
        if not first.left:
            return stepwise
        afresh = self.afresh()
        if (afresh.nodes() | coming).total() > self._total:
            return stepwise
        return min(afresh, stepwise, key=lambda packing: packing.rank(coming))
