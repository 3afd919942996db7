"""Which pods the cluster-autoscaler evicts, and which keep it from draining their node: its own rules."""

from collections.abc import Callable, Sequence
from enum import Enum

from autoscaler_adapter.model.cluster import Pod

_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"


class Drain(Enum):
    """What a drain does with a pod."""

    SKIP = "it goes with its node, and needs no other"
    EVICT = "it moves to another node"
    BLOCK = "its node is not drained"


RULES: Sequence[tuple[Drain, Callable[[Pod], bool]]] = (
    (Drain.SKIP, lambda pod: pod.tied_to_node),
    (Drain.EVICT, lambda pod: pod.annotations.get(_SAFE_TO_EVICT) == "true"),
    (Drain.BLOCK, lambda pod: pod.owner is None),
    (Drain.BLOCK, lambda pod: pod.namespace == "kube-system"),
    (Drain.BLOCK, lambda pod: pod.annotations.get(_SAFE_TO_EVICT) == "false"),
)
"""In the autoscaler's order. The first that applies decides."""


def drain_of(pod: Pod) -> Drain:
    """Returns what a drain does with the pod."""
    return next((outcome for outcome, applies in RULES if applies(pod)), Drain.EVICT)
