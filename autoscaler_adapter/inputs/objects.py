"""Kubernetes objects from files, to a Cluster."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from autoscaler_adapter.errors import InputError, Problem
from autoscaler_adapter.inputs import limits
from autoscaler_adapter.inputs.config_maps import read_config_map
from autoscaler_adapter.inputs.document import Document, FieldPath
from autoscaler_adapter.kube import documents as objects
from autoscaler_adapter.model.cluster import Cluster, ConfigMap, DaemonSet, Node, Owner, Pod, PodGroup
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.sharing.detect.components import with_options

KINDS = objects.WORKLOAD_KINDS | {"Pod", "Node", "DaemonSet", "PodGroup", "ConfigMap", "ResourceQuota"}

# A dump holds each pod three times (Deployment, ReplicaSet, Pod), and a cluster has at most 150,000.
_MOST_PODS_WITH_REPEATS = 2 * limits.PODS

_Key = tuple[str, str, str]
"""Kind, namespace and name."""


class ClusterBuilder:
    """Converts each object as it comes, so that no document is kept. Of two namesakes, the later counts."""

    def __init__(self, report: Callable[[Problem], None], warn: Callable[[Problem], None]) -> None:
        self._report, self._warn = report, warn
        self._nodes: dict[_Key, Node] = {}
        self._pods: dict[_Key, Sequence[Pod]] = {}
        self._daemon_sets: dict[_Key, DaemonSet] = {}
        self._pod_groups: dict[_Key, PodGroup] = {}
        self._config_maps: dict[_Key, ConfigMap] = {}
        self._quotas: dict[str, frozenset[str]] = {}
        self._controllers: set[_Key] = set()
        """Workloads whose pods are in the files themselves."""
        self._files: dict[_Key, str] = {}
        self._pod_count = 0

    def add(self, kind: str, document: Document) -> None:
        try:
            self._add(kind, document)
        except objects.ObjectError as error:
            name = _metadata(document).get("name")
            field = (
                f"{kind} {name[:80]}: {error.field}".removesuffix(": ")
                if name and isinstance(name, str)
                else error.field
            )
            line = document.line_of(_path(error.field, document.value))
            self._report(Problem(document.file, line, field, error.message))

    def config_maps(self) -> tuple[ConfigMap, ...]:
        return tuple(self._config_maps.values())

    def cluster(self) -> Cluster:
        return Cluster.of(
            self._nodes.values(),
            self._distinct_pods(),
            daemon_sets=tuple(self._daemon_sets.values()),
            pod_groups=tuple(self._pod_groups.values()),
            quota_resources=FrozenMap(self._quotas),
        )

    def _add(self, kind: str, document: Document) -> None:
        value, key = document.value, self._key(kind, document)
        match kind:
            case "Node":
                self._nodes[key] = objects.node_from(value)
            case "DaemonSet":
                self._daemon_sets[key] = with_options(objects.daemon_set_from(value), value)
            case "PodGroup":
                self._pod_groups[key] = objects.pod_group_from(value)
            case "ConfigMap":
                self._config_maps[key] = read_config_map(document, self._report)
            case "ResourceQuota":
                namespace, resources = objects.quota_from(value)
                self._quotas[namespace] = self._quotas.get(namespace, frozenset()) | resources
            case _:
                self._add_pods(key, document)

    def _key(self, kind: str, document: Document) -> _Key:
        metadata = _metadata(document)
        # Each object with only a `generateName` is a new one.
        name = str(metadata.get("name") or f"#{len(self._files)}")
        key = kind, "" if kind == "Node" else str(metadata.get("namespace") or "default"), name
        if key in self._files:
            message = f"{kind} {name[:80]} is also in {self._files[key]}; this later one is used"
            self._warn(Problem(document.file, document.line, "", message))
        self._files[key] = document.file
        return key

    def _add_pods(self, key: _Key, document: Document) -> None:
        self._pods[key] = pods = objects.pods_from(document.value)
        self._pod_count += len(pods)
        if self._pod_count > _MOST_PODS_WITH_REPEATS:
            raise _too_many_pods(document.file, document.line)
        if objects.is_volcano_job(document.value):
            self._pod_groups[key] = objects.pod_group_from(document.value)
        is_pod = key[0] == "Pod" and pods
        if owner := pods[0].owner if is_pod else objects.controller_of(document.value):
            self._controllers.update((kind, key[1], name) for kind, name in _owners(owner))

    def _distinct_pods(self) -> Iterator[Pod]:
        """Pods themselves come first, so that they keep their names where a replica has the same."""
        taken: set[str] = set()
        for key in sorted(self._pods, key=lambda key: key[0] != "Pod"):
            if key in self._controllers and key[0] != "Pod":
                continue
            if len(taken) + len(self._pods[key]) > limits.PODS:
                raise _too_many_pods(self._files[key], None)
            for pod in self._pods[key]:
                while pod.key in taken:
                    pod = replace(pod, name=f"{pod.name.rstrip('-')}-{len(taken)}")
                taken.add(pod.key)
                yield pod


def _owners(owner: Owner) -> Iterator[tuple[str, str]]:
    """The controller, and by its name the one above it, since a dump may lack the one between."""
    yield owner.kind, owner.name
    above, _, suffix = owner.name.rpartition("-")
    # The suffix is a hash of the template, or a time in minutes.
    if owner.kind == "ReplicaSet" and re.fullmatch("[a-z0-9]{5,10}", suffix):
        yield "Deployment", above
    elif owner.kind == "Job" and re.fullmatch("[0-9]{8,}", suffix):
        yield "CronJob", above


def _too_many_pods(file: str, line: int | None) -> InputError:
    return limits.refusal(file, line, f"pods and replicas are past the limit of {limits.PODS:,}; give fewer")


def _metadata(document: Document) -> dict[str, Any]:
    metadata = document.value.get("metadata")
    return metadata if isinstance(metadata, dict) else {}


def _path(field: str, value: Any) -> FieldPath:
    """The steps of `spec.containers[0].resources.limits.nvidia.com/gpu`, whose last key has dots."""
    path: list[str | int] = []
    while step := re.match(r"\[([0-9]+)\]|\.?([^.\[]+)", field):
        if step[1] and isinstance(value, list) and int(step[1]) < len(value):
            path.append(int(step[1]))
        elif isinstance(value, dict) and (rest := field.strip(".[]")) in value:
            return *path, rest
        elif isinstance(value, dict) and step[2] in value:
            path.append(step[2])
        else:
            break
        value, field = value[path[-1]], field[step.end() :]
    return tuple(path)
