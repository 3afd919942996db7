"""Why a pod gets no node. The text goes into Events, so it stays the same from pass to pass."""

from collections import Counter
from collections.abc import Sequence

from autoscaler_adapter.planner.offers import Offer, choices
from autoscaler_adapter.planner.shapes import Shape
from autoscaler_adapter.sharing.base import Misfit

_MOST_CLAUSES = 4
_GPU_DOMAINS = ("nvidia.com/", "volcano.sh/")


def why_unplaceable(
    shape: Shape,
    offers: Sequence[Offer],
    bought: Counter[Offer],
    max_nodes_total: int | None,
    wants_gpu: bool,
) -> str:
    if usable := choices(shape, offers):
        return _joined([_bound(offer, bought[offer], max_nodes_total) for offer in usable])
    if wants_gpu:
        offers = [offer for offer in offers if offer.host.cards]
    if not offers:
        return f"fits on no node, and there is no {'GPU ' * wants_gpu}pool to grow"
    nearest: dict[str, tuple[Misfit, Offer]] = {}
    for offer in offers:
        misfit = offer.footprint(shape)
        assert isinstance(misfit, Misfit)
        if misfit.resource not in nearest or misfit.available > nearest[misfit.resource][0].available:
            nearest[misfit.resource] = misfit, offer
    return _joined([_shortfall(shape, *each) for each in nearest.values()])


def _shortfall(shape: Shape, misfit: Misfit, offer: Offer) -> str:
    if misfit is shape.demand(offer.host.sharing).request:
        return misfit.text
    mode = offer.supply.pool.sharing.mode
    hint = f", whose sharing mode is {mode}" if misfit.resource.startswith(_GPU_DOMAINS) else ""
    return f"{misfit.text}, in pool {offer.id}{hint}"


def _bound(offer: Offer, bought: int, max_nodes_total: int | None) -> str:
    supply = offer.supply
    if supply.paused:
        return f"pool {offer.id} would hold it, but is paused: {supply.paused}"
    if bought >= offer.headroom or max_nodes_total is None:
        return f"pool {offer.id} would hold it, but may not grow past its max of {supply.max_size}"
    return f"a new node would hold it, but the cluster may not grow past maxNodesTotal, {max_nodes_total}"


def _joined(clauses: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(clauses))
    more = ["and likewise in other pools"] * (len(distinct) > _MOST_CLAUSES)
    return "; ".join(distinct[:_MOST_CLAUSES] + more)
