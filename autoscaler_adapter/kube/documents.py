"""Converts parsed YAML or JSON, from files or from KubeClient, to the model's types.

Numbers may be quoted or bare, a null is an absent field, and a missing namespace is `default`.
Bad input raises ObjectError, whose `field` is a path such as `spec.containers[0].resources.limits.cpu`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from autoscaler_adapter.kube import convert, custom_workloads, wire, workloads
from autoscaler_adapter.kube.store import OBJECT_KINDS
from autoscaler_adapter.kube.wire import ObjectError, from_document
from autoscaler_adapter.kube.workloads import Expansion
from autoscaler_adapter.model.cluster import ConfigMap, DaemonSet, Node, Owner, Pod, PodGroup
from autoscaler_adapter.model.frozen import FrozenMap

Document = Mapping[str, Any]

_REPLICATED_KINDS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")
WORKLOAD_KINDS = frozenset({*_REPLICATED_KINDS, "Job", "CronJob"})
_MODELS: Mapping[str, type[wire.Object]] = {
    "Pod": wire.Pod,
    "Node": wire.Node,
    "PodGroup": wire.PodGroup,
    "ConfigMap": wire.ConfigMap,
}


def pods_from(document: Document) -> Sequence[Pod]:
    """Returns a Pod (none if it has ended), or the pods that a workload runs at once, named `NAME-0` on."""
    return list(expand(document).pods)


def expand(document: Document) -> Expansion:
    """Returns the pods of a Pod or a workload, with those of a suspended workload apart."""
    kind = str(document.get("kind") or "Pod")
    if kind == "Pod":
        pod = convert.pod(from_document(document, wire.Pod), live=False)
        return Expansion([pod] if pod else [])
    if is_volcano_job(document):
        return Expansion(workloads.volcano_job(from_document(document, wire.Workload)))
    if kind in custom_workloads.KINDS:
        return custom_workloads.expand(kind, from_document(document, custom_workloads.KINDS[kind].model))
    if kind not in WORKLOAD_KINDS:
        raise ObjectError("kind", f"runs no pods; write Pod or one of {', '.join(sorted(WORKLOAD_KINDS))}")
    pods_of = workloads.replicas if kind in _REPLICATED_KINDS else workloads.job
    return pods_of(kind, from_document(document, wire.Workload))


def model_of(kind: str) -> type[wire.Object]:
    """Returns the type as which an object of this kind is read."""
    if entry := OBJECT_KINDS.get(kind) or custom_workloads.KINDS.get(kind):
        return entry.model
    return _MODELS.get(kind, wire.Workload)


def controller_of(document: Document) -> tuple[Owner | None, Mapping[str, str]]:
    """Returns the object's controller, such as a ReplicaSet's Deployment, and the object's labels."""
    metadata = from_document(document, wire.Object).metadata
    return convert.controller(metadata), metadata.labels


def is_volcano_job(document: Document) -> bool:
    """Returns whether this is Volcano's Job rather than batch/v1's."""
    return document.get("kind") == "Job" and str(document.get("apiVersion")).startswith("batch.volcano.sh/")


def node_from(document: Document) -> Node:
    """Returns the Node, allowing for the fields that one written by hand leaves out."""
    return convert.node(from_document(document, wire.Node), live=False)


def daemon_set_from(document: Document) -> DaemonSet:
    """Returns the DaemonSet."""
    return convert.daemon_set(from_document(document, wire.Workload))


def pod_group_from(document: Document) -> PodGroup:
    """Returns a PodGroup, or the one that Volcano would create for a Volcano Job."""
    if is_volcano_job(document):
        return workloads.volcano_gang(from_document(document, wire.Workload))
    return convert.pod_group(from_document(document, wire.PodGroup))


def config_map_from(document: Document, origin: str = "") -> ConfigMap:
    """Returns the ConfigMap. `origin` says where it came from, for messages."""
    source = from_document(document, wire.ConfigMap)
    namespace, name = convert.namespace_of(source.metadata), convert.name_of(source.metadata)
    return ConfigMap(namespace, name, FrozenMap(source.data), FrozenMap(source.metadata.labels), origin)


def object_from(kind: str, document: Document) -> tuple[type, str, object]:
    """Returns an object of one of the OBJECT_KINDS, after its type and its key in `Cluster.objects`."""
    spec = OBJECT_KINDS[kind]
    source = from_document(document, spec.model)
    prefix = f"{convert.namespace_of(source.metadata)}/" if spec.namespaced else ""
    return spec.result, prefix + convert.name_of(source.metadata), spec.convert(source)
