"""Required anti-affinity between pods, both ways."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import cast

from autoscaler_adapter.model.cluster import AntiAffinityTerm, Pod, PodSpec
from autoscaler_adapter.model.names import HOSTNAME_LABEL
from autoscaler_adapter.planner.filters.base import Check, Filter, Scope
from autoscaler_adapter.planner.node_info import NodeInfo
from autoscaler_adapter.planner.selectors import matches_labels
from autoscaler_adapter.planner.state import ClusterState
from autoscaler_adapter.sharing.base import Misfit

_Term = tuple[AntiAffinityTerm, str]
"""With the namespace of the pod that has it."""


class InterPodAffinity(Filter):
    """Keeps apart, on one node, the pods that an anti-affinity separates. Wider domains are not modelled."""

    def __init__(self, state: ClusterState) -> None:
        running = cast(Iterable[_Term], state.snapshot.indexed(_terms_of))
        self._terms = {*running, *(term for pod in state.pending for term in _terms_of(pod))}

    @staticmethod
    def pod_labels(spec: PodSpec) -> Iterable[str]:
        return (each.key for term in spec.anti_affinity for each in term.selector or ())

    def prepare(self, pod: Pod) -> Iterable[Check]:
        if not self._terms:
            return ()
        own, others = tuple(_terms_of(pod)), frozenset(term for term in self._terms if _selects(term, pod))
        return (_KeptApart(own, others),) if own or others else ()

    def unmodelled(self, pod: Pod) -> Iterator[str]:
        yield from ["topology spread"] * bool(pod.spec.spread) + ["pod affinity"] * bool(pod.spec.affinity)
        own = [term.topology_key for term in pod.spec.anti_affinity if term.topology_key != HOSTNAME_LABEL]
        yield from (f"anti-affinity by {key}" for key in own)
        others = {term[0].topology_key for term in self._terms if not own and _selects(term, pod)}
        yield from (f"another pod's anti-affinity by {key}" for key in sorted(others - {HOSTNAME_LABEL}))


@dataclass(frozen=True)
class _KeptApart(Check):
    scope = Scope.PODS
    own: tuple[_Term, ...]
    others: frozenset[_Term]

    def refusal(self, info: NodeInfo) -> Misfit | None:
        # Two pods on one node share its zone too, so a wider term is honoured this far.
        def applies(term: _Term) -> bool:
            return term[0].topology_key == HOSTNAME_LABEL or term[0].topology_key in info.node.labels

        if any(_selects(term, pod) for term in self.own if applies(term) for pod in info.pods):
            return Misfit("anti-affinity", "has an anti-affinity to a pod on the node")
        if any(term in self.others and applies(term) for pod in info.pods for term in _terms_of(pod)):
            return Misfit("anti-affinity", "is kept off by the anti-affinity of a pod on the node")
        return None


def _terms_of(pod: Pod) -> Iterable[_Term]:
    return [(term, pod.namespace) for term in terms] if (terms := pod.spec.anti_affinity) else ()


def _selects(owned: _Term, other: Pod) -> bool:
    term, home = owned
    in_reach = term.namespaces is None or other.namespace in (term.namespaces or (home,))
    return in_reach and term.selector is not None and matches_labels(term.selector, other.labels)
