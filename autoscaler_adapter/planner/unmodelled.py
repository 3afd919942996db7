"""What the planner does not model about a pod, wherever it goes."""

from collections.abc import Iterable, Sequence

from autoscaler_adapter.model.cluster import Cluster, Pod
from autoscaler_adapter.model.names import HOSTNAME_LABEL
from autoscaler_adapter.planner.equivalence import KAI_ANNOTATIONS, Keys, PodClass
from autoscaler_adapter.planner.node_info import NodeInfo
from autoscaler_adapter.planner.selectors import repels
from autoscaler_adapter.sharing.base import Request, Sharing

_KNOWN_SCHEDULERS = ("", "default-scheduler", "hami-scheduler", "volcano")
_WEBHOOK_LABEL = "hami.io/webhook"


class UnmodelledConstraints:
    def __init__(
        self, cluster: Cluster, systems: Sequence[Sharing], pods_with_anti_affinity: Iterable[Pod]
    ) -> None:
        """`repellers` are all the pods that have an anti-affinity, bound or not."""
        self._quotas = cluster.quota_resources
        terms = {(term, pod.namespace) for pod in pods_with_anti_affinity for term in pod.spec.anti_affinity}
        self._wide_terms = [each for each in terms if each[0].topology_key != HOSTNAME_LABEL]
        self._known: dict[tuple[PodClass, Sharing], tuple[str, ...]] = {}
        self.keys = Keys(
            frozenset({_WEBHOOK_LABEL, *(each.key for term, _ in terms for each in term.selector or ())}),
            KAI_ANNOTATIONS.union(*(system.annotation_names for system in systems)),
        )

    def about(self, shape: PodClass, host: NodeInfo) -> tuple[str, ...]:
        """Why the pod may not fit the host after all."""
        if (doubts := self._known.get((shape, host.sharing))) is None:
            doubts = tuple(dict.fromkeys(self._about_pod(shape, host.sharing)))
            self._known[shape, host.sharing] = doubts
        if shape.demand(host.sharing).request is None:
            return doubts
        return doubts + tuple(sorted({card.doubt for card in host.cards if card.doubt}))

    def _about_pod(self, shape: PodClass, system: Sharing) -> Iterable[str]:
        pod, request = shape.pod, shape.demand(system).request
        yield from pod.spec.unmodelled
        if isinstance(request, Request):
            yield from request.unmodelled
            if not system.resource_names.isdisjoint(self._quotas.get(pod.namespace, ())):
                yield "the namespace's GPU quota"
        if pod.spec.scheduler_name not in _KNOWN_SCHEDULERS:
            yield f"scheduler {pod.spec.scheduler_name}"
        if shape.kai_fraction:
            yield "a GPU fraction of the KAI scheduler"
        for term in pod.spec.anti_affinity:
            if term.topology_key != HOSTNAME_LABEL:
                yield f"anti-affinity by {term.topology_key}"
        if not any(term.topology_key != HOSTNAME_LABEL for term in pod.spec.anti_affinity):
            keys = {term.topology_key for term, home in self._wide_terms if repels(term, home, pod)}
            yield from (f"another pod's anti-affinity by {key}" for key in sorted(keys))
