"""Turns numbers of shapes on nodes into named pods on named nodes."""

from collections import Counter
from collections.abc import Mapping
from itertools import islice

from autoscaler_adapter.model.cluster import Pod
from autoscaler_adapter.model.plan import Placement, PlannedNode, Room
from autoscaler_adapter.planner.backlog import Load
from autoscaler_adapter.planner.doubts import Doubts
from autoscaler_adapter.planner.offers import Footprint, Offer
from autoscaler_adapter.planner.packing import Packing
from autoscaler_adapter.planner.shapes import Shape


class Draft:
    def __init__(self, queues: Mapping[Shape, list[Pod]], doubts: Doubts) -> None:
        self.queues = {shape: iter(queue) for shape, queue in queues.items()}
        """The pods of each shape that have no seat yet."""
        self.placements: dict[str, Placement] = {}
        self.nodes: dict[str, PlannedNode] = {}
        self._doubts = doubts

    def seat(self, load: Load, name: str, room: Room, pool: str | None, offer: Offer | None = None) -> None:
        self.nodes[name] = PlannedNode(name, room, pool, load.host.cards)
        for shape, count in load.pods:
            doubts = self._doubts.about(shape, load.host)
            if offer and isinstance(mark := offer.footprint(shape), Footprint):
                doubts += mark.doubts
            placement = Placement(room, name, pool, doubts)
            for pod in islice(self.queues[shape], count):
                self.placements[pod.key] = placement

    def seat_on_new_nodes(self, packing: Packing) -> None:
        used: Counter[Offer] = Counter()
        for offer, load, copies in packing.batches:
            for _ in range(copies):
                used[offer] += 1
                beyond = used[offer] - offer.supply.coming
                room, number = (Room.NEW, beyond) if beyond > 0 else (Room.COMING, used[offer])
                # No real node has a slash in its name.
                self.seat(load, f"{offer.id}/{room}-{number}", room, offer.id, offer)
