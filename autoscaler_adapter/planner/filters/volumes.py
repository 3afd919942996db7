"""Volume claims."""

from collections.abc import Hashable, Iterable

from autoscaler_adapter.model.cluster import Pod
from autoscaler_adapter.planner.filters.base import Filter


class Volumes(Filter):
    """Marks the pods that have a claim, whose volume is not modelled."""

    def pod_key(self, pod: Pod) -> Hashable:
        return bool(pod.claims) or None

    def unmodelled(self, pod: Pod) -> Iterable[str]:
        return ["a persistent volume claim"] if pod.claims or pod.spec.claim_templates else []
