"""Which pods the cluster-autoscaler evicts, and which keep it from draining their node: its own rules."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from autoscaler_adapter.model.autoscaler import AutoscalerFlags
from autoscaler_adapter.model.cluster import Cluster, Pod
from autoscaler_adapter.model.policies import DisruptionBudget
from autoscaler_adapter.planner.selectors import matches_labels

_PREFIX = "cluster-autoscaler.kubernetes.io/"
_SAFE_TO_EVICT, _SAFE_VOLUMES = _PREFIX + "safe-to-evict", _PREFIX + "safe-to-evict-local-volumes"
_DAEMON_SET_POD = _PREFIX + "daemonset-pod"
_SYSTEM = "kube-system"
_COUNTED_OWNERS = ("ReplicaSet", "ReplicationController")
_KNOWN_OWNERS = (*_COUNTED_OWNERS, "Job", "StatefulSet")


class Drain(Enum):
    """What a drain does with a pod."""

    SKIP = "it goes with its node, and needs no other"
    EVICT = "it moves to another node"
    BLOCK = "its node is not drained"


@dataclass(frozen=True)
class DrainContext:
    """All that the rules read besides the pod. It changes seldom, so their answers can be kept."""

    flags: AutoscalerFlags
    minute: float
    """The time, rounded down."""
    exhausted_budgets: Mapping[str, Sequence[DisruptionBudget]]
    """By namespace."""
    system_budgets: Sequence[DisruptionBudget]
    small_owners: frozenset[str]
    """The uids of the controllers that have fewer pods than --min-replica-count."""

    @classmethod
    def of(cls, cluster: Cluster, flags: AutoscalerFlags, now: float) -> "DrainContext":
        budgets = cluster.all(DisruptionBudget).values()
        exhausted: dict[str, list[DisruptionBudget]] = {}
        for budget in budgets:
            if budget.disruptions_allowed < 1:
                exhausted.setdefault(budget.namespace, []).append(budget)
        counted = flags.min_replica_count and flags.skip_nodes_with_custom_controller_pods
        owners = (pod.owner for pod in (cluster.pods() if counted else ()) if not pod.deleting)
        replicas = Counter(owner.uid for owner in owners if owner and owner.kind in _COUNTED_OWNERS)
        small = frozenset(uid for uid, count in replicas.items() if count < flags.min_replica_count)
        return cls(
            flags, now // 60 * 60, exhausted, [each for each in budgets if each.namespace == _SYSTEM], small
        )


def needs_no_node(pod: Pod, expendable_below: int) -> bool:
    """Returns whether the autoscaler removes the pod's node without looking for another one for it."""
    as_daemon = pod.tied_to_node or pod.annotations.get(_DAEMON_SET_POD) == "true"
    return as_daemon or pod.deleting or pod.spec.priority < expendable_below


def has_no_successor(pod: Pod, expendable_below: int) -> bool:
    """Returns whether no pod that needs room comes in its place, once it has been evicted."""
    return pod.owner is None or needs_no_node(
        replace(pod, deleting=False) if pod.deleting else pod, expendable_below
    )


def loses_its_work(pod: Pod) -> bool:
    """Returns whether its successor starts afresh. A Job that saves its progress says `safe-to-evict`."""
    is_job = pod.owner is not None and pod.owner.kind not in (*_COUNTED_OWNERS, "StatefulSet")
    return is_job and pod.annotations.get(_SAFE_TO_EVICT) != "true"


def _has_few_replicas(pod: Pod, context: DrainContext) -> bool:
    return pod.owner is not None and pod.owner.uid in context.small_owners


def _is_not_replicated(pod: Pod, context: DrainContext) -> bool:
    only_known = context.flags.skip_nodes_with_custom_controller_pods
    return pod.owner is None or (only_known and pod.owner.kind not in _KNOWN_OWNERS)


def _is_unbudgeted_system_pod(pod: Pod, context: DrainContext) -> bool:
    applies = pod.namespace == _SYSTEM and context.flags.skip_nodes_with_system_pods
    return applies and not _covered(pod, context.system_budgets)


def _is_old_system_pod(pod: Pod, context: DrainContext) -> bool:
    is_old = 0 < pod.created_at < context.minute - context.flags.blocking_system_pod_timeout_seconds
    return is_old and _is_unbudgeted_system_pod(pod, context)


def _has_local_storage(pod: Pod, context: DrainContext) -> bool:
    volumes = pod.spec.local_volumes if context.flags.skip_nodes_with_local_storage else ()
    return any(name not in pod.annotations.get(_SAFE_VOLUMES, "").split(",") for name in volumes)


def _has_no_budget_left(pod: Pod, context: DrainContext) -> bool:
    return _covered(pod, context.exhausted_budgets.get(pod.namespace, ()))


def _covered(pod: Pod, budgets: Sequence[DisruptionBudget]) -> bool:
    return any(each.selector is not None and matches_labels(each.selector, pod.labels) for each in budgets)


def _says(value: str) -> Callable[[Pod, DrainContext], bool]:
    return lambda pod, _: pod.annotations.get(_SAFE_TO_EVICT) == value


RULES: Sequence[tuple[Drain, Callable[[Pod, DrainContext], bool]]] = (
    (Drain.SKIP, lambda pod, context: needs_no_node(pod, context.flags.expendable_pods_priority_cutoff)),
    (Drain.BLOCK, _has_few_replicas),
    (Drain.EVICT, _says("true")),
    (Drain.BLOCK, _says("on-completion")),
    (Drain.BLOCK, _is_not_replicated),
    (Drain.EVICT, _is_old_system_pod),
    (Drain.BLOCK, _is_unbudgeted_system_pod),
    (Drain.BLOCK, _says("false")),
    (Drain.BLOCK, _has_local_storage),
    (Drain.BLOCK, _has_no_budget_left),
)
"""In the order of the autoscaler's simulator/drainability/rules. The first that applies decides."""


def drain_of(pod: Pod, context: DrainContext) -> Drain:
    """Returns what a drain does with the pod."""
    return next((outcome for outcome, applies in RULES if applies(pod, context)), Drain.EVICT)
