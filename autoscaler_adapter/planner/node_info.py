"""One node with what runs on it, and whether one more pod fits."""

from collections.abc import Sequence
from dataclasses import dataclass

from autoscaler_adapter.model.cluster import HostPort, Node, Pod
from autoscaler_adapter.model.names import HOSTNAME_LABEL
from autoscaler_adapter.model.plan import CardUsage
from autoscaler_adapter.model.sharing import Cards
from autoscaler_adapter.planner.equivalence import PodClass, PodClasses
from autoscaler_adapter.planner.selectors import clash, node_refusal, repels
from autoscaler_adapter.quantity import MIB, format_amount
from autoscaler_adapter.sharing.base import Misfit, Sharing

NO_GPU = Misfit("GPU", "needs a GPU; the node has none")
CONFLICTS = (_PORT, _ANTI_AFFINITY) = ("host port", "anti-affinity")
"""What a pod can fall short of through its neighbours, whatever its size."""
_KUBELET_MAX_PODS = 110


@dataclass(slots=True, eq=False)
class NodeInfo:
    """Never changed once made: taking a pod gives a new one. Not frozen, as that is slow to make."""

    node: Node
    sharing: Sharing
    free: dict[str, int]
    cards: Cards
    pods: tuple[Pod, ...] = ()
    ports: tuple[HostPort, ...] = ()
    pods_with_anti_affinity: tuple[Pod, ...] = ()
    """Its pods that have an anti-affinity."""

    @classmethod
    def of(
        cls, node: Node, sharing: Sharing, cards: Cards, pods: Sequence[Pod], shapes: PodClasses
    ) -> "NodeInfo":
        """With pods that are there already, and booked on the cards."""
        free = {"pods": _KUBELET_MAX_PODS, **node.allocatable}
        for pod in pods:
            for name, amount in shapes.requests(pod.spec).items():
                free[name] = max(free.get(name, 0) - amount, 0)
        ports = tuple(port for pod in pods for port in pod.spec.host_ports)
        pods_with_anti_affinity = tuple(pod for pod in pods if pod.spec.anti_affinity)
        return cls(node, sharing, free, cards, tuple(pods), ports, pods_with_anti_affinity)

    def try_add(self, shape: PodClass) -> "NodeInfo | Misfit":
        return node_refusal(shape.pod.spec, self.node) or self.try_add_prefiltered(shape)

    def try_add_prefiltered(self, shape: PodClass) -> "NodeInfo | Misfit":
        """As admit, for a pod that the node's labels and taints are known to allow."""
        amounts, request = shape.demand(self.sharing)
        cards: Cards | Misfit = self.cards
        if request is not None:
            if isinstance(request, Misfit):
                return request
            cards = self.sharing.place(request, self.cards) if self.cards else NO_GPU
        elif shape.kai_fraction and not cards:
            return NO_GPU
        if isinstance(cards, Misfit):
            return cards
        free = self.free.copy()
        for name, amount in amounts:
            left = free[name] = free.get(name, 0) - amount
            if left < 0:
                return self._too_little(name, amount)
        pod, ports, pods_with_anti_affinity = shape.pod, self.ports, self.pods_with_anti_affinity
        if pods_with_anti_affinity or pod.spec.anti_affinity or pod.spec.host_ports:
            if misfit := self._conflict(pod):
                return misfit
            ports += pod.spec.host_ports
            pods_with_anti_affinity += (pod,) if pod.spec.anti_affinity else ()
        return NodeInfo(
            self.node, self.sharing, free, cards, (*self.pods, pod), ports, pods_with_anti_affinity
        )

    def _too_little(self, name: str, wanted: int) -> Misfit:
        free = self.free.get(name, 0)
        if name == "pods":
            return Misfit(name, "needs a node that is below its limit of pods", wanted, free)
        if not self.node.allocatable.get(name):
            return Misfit(name, f"needs {name}, which the node does not offer", wanted)
        shown = free - free % MIB if name in ("memory", "ephemeral-storage") else free
        text = f"needs {format_amount(name, wanted)} of {name}; the most free is {format_amount(name, shown)}"
        return Misfit(name, text, wanted, free)

    def _conflict(self, pod: Pod) -> Misfit | None:
        for port in pod.spec.host_ports:
            if any(clash(port, taken) for taken in self.ports):
                return Misfit(_PORT, f"needs host port {port.port}/{port.protocol}, which is taken")
        if any(_keeps_off(pod, other, self.node) for other in (self.pods if pod.spec.anti_affinity else ())):
            return Misfit(_ANTI_AFFINITY, "has an anti-affinity to a pod on the node")
        if any(_keeps_off(other, pod, self.node) for other in self.pods_with_anti_affinity):
            return Misfit(_ANTI_AFFINITY, "is kept off by the anti-affinity of a pod on the node")
        return None


def _keeps_off(pod: Pod, other: Pod, node: Node) -> bool:
    # Two pods on one node share its zone too, so a wider term is honoured this far.
    return any(
        repels(term, pod.namespace, other)
        for term in pod.spec.anti_affinity
        if term.topology_key == HOSTNAME_LABEL or term.topology_key in node.labels
    )


def card_shares(cards: Cards) -> tuple[float, float, float]:
    """How much of a node's slots, card memory and cores is in use, each from 0 to 1."""
    if not cards:
        return 0.0, 0.0, 0.0
    used_slots, used_memory, used_cores, slots, memory, cores = map(
        sum, zip(*[card[:6] for card in cards], strict=True)
    )
    return used_slots / (slots or 1), used_memory / (memory or 1), used_cores / (cores or 1)


def score(host: NodeInfo) -> float:
    """HAMi's rank of a node: binpack takes the highest, spread the lowest."""
    return sum(card_shares(host.cards))


def card_usage(cards: Cards) -> CardUsage:
    slots, memory, cores = card_shares(cards)
    total = sum(card.memory_mib for card in cards)
    if not any(card.cores for card in cards):
        used = sum(card.memory_mib * min(card.used_slots, card.slots) // (card.slots or 1) for card in cards)
        return CardUsage(total, used, 0, min(slots, 1.0))
    stranded = sum(
        max(card.memory_mib - card.used_memory_mib, 0)
        for card in cards
        if card.used_slots >= card.slots or card.used_cores >= card.cores
    )
    used = sum(min(card.used_memory_mib, card.memory_mib) for card in cards)
    return CardUsage(total, used, stranded, min(max(memory, cores), 1.0))
