"""Tells each document's kind, and builds a Cluster from those that are Kubernetes objects."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from autoscaler_adapter.errors import InputError, Problem
from autoscaler_adapter.inputs import limits
from autoscaler_adapter.inputs.config import API_VERSION
from autoscaler_adapter.inputs.document import Document, FieldPath, Report
from autoscaler_adapter.inputs.schema import resembles, shown
from autoscaler_adapter.inputs.yaml_reader import read_yaml
from autoscaler_adapter.kube import documents, policies
from autoscaler_adapter.kube.store import OBJECT_KINDS
from autoscaler_adapter.kube.wire import ObjectError
from autoscaler_adapter.model.cluster import Cluster, ConfigMap, DaemonSet, Node, Owner, Pod, PodGroup
from autoscaler_adapter.model.policies import ResourceQuota
from autoscaler_adapter.quantity import MIB
from autoscaler_adapter.sharing.detect.components import with_options
from autoscaler_adapter.sharing.detect.detected import sharing_files

_OBJECT_KINDS = ("Pod", "Node", "DaemonSet", "PodGroup", "ConfigMap", *OBJECT_KINDS)
_KINDS = ("InputManifest", "Secret", *sorted({*_OBJECT_KINDS, *documents.WORKLOAD_KINDS}))
_CORE_KINDS = ("Pod", "Node", "ConfigMap", "Secret")
"""Other API groups use these names too, as Longhorn does `Node`."""
_GROUPS_OF_KINDS = ("", "v1", "apps", "batch", "claudie.io")

# A dump holds each pod three times (Deployment, ReplicaSet, Pod), and a cluster has at most 150,000.
_MOST_PODS_WITH_REPEATS = 2 * limits.PODS

_Key = tuple[str, str, str]
"""Kind, namespace and name."""


def kind_of(document: Document, report: Report, warn: Report) -> str | None:
    """Returns the document's kind, or None to skip it. A missing or misspelt kind is reported."""
    if not isinstance(document.value, dict):
        report(document.problem((), "is not an object; each document needs apiVersion and kind"))
        return None
    kind, version = document.value.get("kind"), document.value.get("apiVersion")
    group = version.partition("/")[0][:100] if isinstance(version, str) else ""
    if isinstance(kind, str) and kind in _KINDS:
        return None if kind in _CORE_KINDS and "." in group else kind
    if resembles(group, API_VERSION.partition("/")[0]) or (kind == "Config" and not version):
        return "Config"
    if not isinstance(kind, str) or not kind:
        report(document.problem(("kind",), "is missing; add one, such as InputManifest or Config"))
    elif kind == "Config":
        is_kubeconfig = "contexts" in document.value
        fix = "give a kubeconfig with --kubeconfig" if is_kubeconfig else f"the adapter's is {API_VERSION}"
        warn(document.problem(("apiVersion",), f"this Config is another program's, and is skipped; {fix}"))
    elif meant := _intended_kind(kind[:100], group):
        report(document.problem(("kind",), f"{shown(kind)} is not a kind; did you mean {meant}?"))
    return None


@lru_cache(maxsize=256)
def _intended_kind(kind: str, group: str) -> str | None:
    letters = re.sub("[^a-z]", "", unicodedata.normalize("NFKD", kind).lower())
    for known in (*_KINDS, "Config"):
        if letters == known.lower() or (group in _GROUPS_OF_KINDS and resembles(letters, known)):
            return known
    return None


class ClusterBuilder:
    """Builds a Cluster from documents, keeping none of them. Of two with one name, the later is used."""

    def __init__(self, report: Report, warn: Report) -> None:
        self._report, self._warn = report, warn
        self._nodes: dict[_Key, Node] = {}
        self._pods: dict[_Key, Sequence[Pod]] = {}
        self._daemon_sets: dict[_Key, DaemonSet] = {}
        self._pod_groups: dict[_Key, PodGroup] = {}
        self._config_maps: dict[_Key, ConfigMap] = {}
        self._objects: dict[type, dict[str, Any]] = {}
        self._controllers: set[_Key] = set()
        """Workloads that are not expanded, because the files hold their pods too."""
        self._files: dict[_Key, str] = {}
        self._pod_count = 0

    def add(self, kind: str, document: Document) -> None:
        try:
            self._add(kind, document)
        except ObjectError as error:
            name, field = _metadata(document).get("name"), error.field
            if name and isinstance(name, str):
                field = f"{kind} {name[:80]}: {field}".removesuffix(": ")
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
            quota_resources=policies.limited(self._objects.get(ResourceQuota, {})),
            objects=self._objects,
        )

    def _add(self, kind: str, document: Document) -> None:
        value, key = document.value, self._key(kind, document)
        match kind:
            case "Node":
                self._nodes[key] = documents.node_from(value)
            case "DaemonSet":
                self._daemon_sets[key] = with_options(documents.daemon_set_from(value), value)
            case "PodGroup":
                self._pod_groups[key] = documents.pod_group_from(value)
            case "ConfigMap":
                self._config_maps[key] = _config_map(document, self._report)
            case _ if kind in OBJECT_KINDS:
                result, name, converted = documents.object_from(kind, value)
                self._objects.setdefault(result, {})[name] = converted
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
        self._pods[key] = pods = documents.pods_from(document.value)
        self._pod_count += len(pods)
        if self._pod_count > _MOST_PODS_WITH_REPEATS:
            raise _too_many_pods(document.file, document.line)
        if documents.is_volcano_job(document.value):
            self._pod_groups[key] = documents.pod_group_from(document.value)
        is_pod = key[0] == "Pod" and pods
        if owner := pods[0].owner if is_pod else documents.controller_of(document.value):
            self._controllers.update((kind, key[1], name) for kind, name in _owners(owner))

    def _distinct_pods(self) -> Iterator[Pod]:
        """Yields each pod under a unique name. Pod objects come first, so only replicas are renamed."""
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


def _config_map(document: Document, report: Report) -> ConfigMap:
    config_map = documents.config_map_from(document.value, document.origin())
    if sum(len(text.encode(errors="replace")) for text in config_map.data.values()) > limits.CONFIG_MAP_BYTES:
        message = f"a ConfigMap is past Kubernetes' limit of {limits.CONFIG_MAP_BYTES // MIB} MiB; shorten it"
        raise limits.refusal(document.file, document.line, message)
    for key in sharing_files(config_map):
        for fault in _embedded_file_faults(config_map.data[key]):
            where = f"on its line {fault.line}: " if fault.line else ""
            inner = Problem("", None, fault.field, fault.message)
            report(document.problem(("data", key), f"{where}{inner}"))
    return config_map


def _embedded_file_faults(text: str) -> list[Problem]:
    """Returns duplicate keys and broken limits. Other faults are reported by the pools that use the file."""
    found: list[Problem] = []
    try:
        next(read_yaml("", text.encode(errors="replace").decode(), found.append), None)
    except InputError as error:
        found += filter(limits.is_limit_error, error.problems)
    return found


def _owners(owner: Owner) -> Iterator[tuple[str, str]]:
    """Yields the controller and, inferred from its name, its own controller: a dump may lack the first."""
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
    """Splits a field such as `spec.containers[0].resources.limits.nvidia.com/gpu` into keys and indexes."""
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
