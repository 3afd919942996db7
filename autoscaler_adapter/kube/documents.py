"""Documents from files, or from KubeClient, as model values.

Numbers may be quoted or bare, a null is an absent field, and a missing namespace is `default`.
Bad input raises ObjectError, whose `field` is a path such as `spec.containers[0].resources.limits.cpu`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from autoscaler_adapter.kube import convert, wire, workloads
from autoscaler_adapter.kube.convert import Quota
from autoscaler_adapter.kube.wire import ObjectError, from_document
from autoscaler_adapter.kube.workloads import MAX_REPLICAS
from autoscaler_adapter.model.cluster import ConfigMap, DaemonSet, Node, Owner, Pod, PodGroup
from autoscaler_adapter.model.frozen import FrozenMap

__all__ = [
    "MAX_REPLICAS",
    "WORKLOAD_KINDS",
    "ObjectError",
    "config_map_from",
    "controller_of",
    "daemon_set_from",
    "is_volcano_job",
    "node_from",
    "pod_group_from",
    "pods_from",
    "quota_from",
]

Document = Mapping[str, Any]

_REPLICATED_KINDS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")
WORKLOAD_KINDS = frozenset({*_REPLICATED_KINDS, "Job", "CronJob"})


def pods_from(document: Document) -> Sequence[Pod]:
    """A Pod (none, if it has ended), or the pods that a workload runs at once, named `NAME-0` onwards.

    A dump of a cluster holds a workload beside its own pods, which must not count twice. Expand a
    workload only where no other document of its namespace has it as `controller_of`: that leaves out a
    Deployment beside its ReplicaSet, and a ReplicaSet or Job beside its pods, ended ones too. Where the dump
    lacks the ReplicaSet, a Deployment's pods are owned by `DEPLOYMENT-HASH`, HASH being their
    `pod-template-hash` label; a CronJob's by the Job `CRONJOB-DIGITS`.

    One workload may have MAX_REPLICAS. The caller bounds the sum over its documents.
    """
    kind = str(document.get("kind") or "Pod")
    if kind == "Pod":
        pod = convert.pod(from_document(document, wire.Pod), live=False)
        return [pod] if pod else []
    if is_volcano_job(document):
        return workloads.volcano_job(from_document(document, wire.VolcanoJob))
    if kind not in WORKLOAD_KINDS:
        raise ObjectError("kind", f"runs no pods; write Pod or one of {', '.join(sorted(WORKLOAD_KINDS))}")
    expand = workloads.replicas if kind in _REPLICATED_KINDS else workloads.job
    return expand(kind, from_document(document, wire.Workload))


def controller_of(document: Document) -> Owner | None:
    return convert.controller(from_document(document, wire.Object).metadata)


def is_volcano_job(document: Document) -> bool:
    return document.get("kind") == "Job" and str(document.get("apiVersion")).startswith("batch.volcano.sh/")


def node_from(document: Document) -> Node:
    """A node with no Ready condition is ready, and capacity and allocatable stand in for each other."""
    return convert.node(from_document(document, wire.Node), live=False)


def daemon_set_from(document: Document) -> DaemonSet:
    return convert.daemon_set(from_document(document, wire.Workload))


def pod_group_from(document: Document) -> PodGroup:
    """A PodGroup, or the gang of a Volcano Job, which that job's `pods_from` name as their group."""
    if is_volcano_job(document):
        return workloads.volcano_gang(from_document(document, wire.VolcanoJob))
    return convert.pod_group(from_document(document, wire.PodGroup))


def config_map_from(document: Document, origin: str = "") -> ConfigMap:
    source = from_document(document, wire.ConfigMap)
    namespace, name = convert.namespace_of(source.metadata), convert.name_of(source.metadata)
    return ConfigMap(namespace, name, FrozenMap(source.data), FrozenMap(source.metadata.labels), origin)


def quota_from(document: Document) -> Quota:
    """A ResourceQuota's namespace, and the extended resources that it limits."""
    return convert.quota(from_document(document, wire.Quota))
