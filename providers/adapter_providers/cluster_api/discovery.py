"""Finds MachineDeployments, and reads the annotations that the autoscaler's Cluster API provider reads."""

import re
import time
from collections.abc import Callable, Mapping

from adapter_providers.cluster_api.api import GROUP, Api, annotations_of, dig, name_of, selector_text
from adapter_providers.cluster_api.deployment import MAX_SIZE, MIN_SIZE, cluster_name_of, size_annotation
from adapter_providers.cluster_api.infrastructure import with_infrastructure
from adapter_providers.groups.accounts import shared
from adapter_providers.groups.hints import Hints
from adapter_providers.groups.pool_builder import Memo, PoolBuilder
from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.kube.client import Json, KubeClient
from autoscaler_adapter.model.config import ClusterApiSearch
from autoscaler_adapter.model.pool import Account, BackendSpec, Discovery, PoolSpec

_CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
_OPTION = f"{GROUP}/autoscaling-options-"
_RESOURCES = {"cpu": "cpu", "memory": "memory", "ephemeral-disk": "ephemeral-storage", "maxPods": "pods"}
# The only labels that Cluster API copies from a Machine to its node.
_SYNCED_LABEL = re.compile(
    r"(node-role\.kubernetes\.io|(.+\.)?(node-restriction\.kubernetes\.io|node\.cluster\.x-k8s\.io))(/.*)?"
)
_TEMPLATE_SECONDS = 60.0


class MachineDeploymentSource:
    """A source of pools: the MachineDeployments that have the autoscaler's size annotations."""

    def __init__(
        self, spec: ClusterApiSearch, client: KubeClient, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._spec = spec
        self._api = shared(Api, client, spec.namespace, clock)
        self._templates: Memo[Json] = Memo(clock, _TEMPLATE_SECONDS)
        self._builder = PoolBuilder()

    def discover(self) -> Discovery:
        with self._api.expecting("MachineDeployments"):
            found = self._api.items("machinedeployments", selector_text({"matchLabels": self._spec.labels}))
        found = [each for each in found if self._is_wanted(each)]
        clusters = sorted({f"{each['metadata']['namespace']}/{cluster_name_of(each)}" for each in found})
        if len(clusters) > 1:
            # The autoscaler would delete other clusters' machines, since they never become its nodes.
            raise RefusedError(
                f"the search finds MachineDeployments of several clusters ({', '.join(clusters[:5])}); "
                "set its `namespace` and `clusterName`"
            )
        return self._builder.build([(name_of(each), each) for each in found], self._pool)

    def _is_wanted(self, deployment: Json) -> bool:
        return (
            annotations_of(deployment).get(MAX_SIZE, "0") != "0"
            and self._spec.cluster_name in ("", cluster_name_of(deployment))
            and not dig(deployment, "metadata", "deletionTimestamp")
        )

    def _pool(self, deployment: Json, hints: Hints) -> PoolSpec:
        name, namespace = name_of(deployment), deployment["metadata"]["namespace"]
        min_size, max_size = (size_annotation(deployment, key) or 0 for key in (MIN_SIZE, MAX_SIZE))
        if min_size > max_size:
            raise RefusedError(f"its min-size annotation, {min_size}, is above its max-size, {max_size}")
        machine = dig(deployment, "spec", "template")
        template = self._template(dig(machine, "spec", "infrastructureRef"), namespace, hints)
        _add_template_status(template.get("status"), hints)
        _add_machine(machine, hints)
        _add_annotations(annotations_of(deployment), hints)
        origin = f"MachineDeployment {namespace}/{name}"
        backend = BackendSpec("cluster-api", name, namespace=namespace, kubeconfig=self._spec.kubeconfig)
        pool = PoolSpec(name, name, Account(""), "", min_size, max_size, origin, backend=backend)
        return with_infrastructure(pool, template, dig(machine, "spec", "failureDomain") or "")

    def _template(self, reference: Json | None, namespace: str, hints: Hints) -> Json:
        if not reference:
            return {}
        key = f"{namespace}/{reference.get('kind')}/{reference.get('name')}"
        try:
            return self._templates.get(key, lambda: self._api.referenced(reference, namespace))
        except RefusedError as error:
            hints.warnings.append(f"going by its annotations alone, without its machine template: {error}")
            return {}


def _add_template_status(status: Json | None, hints: Hints) -> None:
    for name, quantity in (dig(status, "capacity") or {}).items():
        hints.add_resource(name, str(quantity))
    for field, label in (("architecture", "kubernetes.io/arch"), ("operatingSystem", "kubernetes.io/os")):
        if value := dig(status, "nodeInfo", field):
            hints.add_label(label, value)


def _add_machine(machine: Json | None, hints: Hints) -> None:
    for key, value in (dig(machine, "metadata", "labels") or {}).items():
        if _SYNCED_LABEL.fullmatch(key):
            hints.add_label(key, value)
    for taint in dig(machine, "spec", "taints") or ():
        hints.add_taint(taint["key"], f"{taint.get('value', '')}:{taint.get('effect')}")


def _add_annotations(annotations: Mapping[str, str], hints: Hints) -> None:
    stated = {
        key.removeprefix(_CAPACITY): text for key, text in annotations.items() if key.startswith(_CAPACITY)
    }
    for key, resource in _RESOURCES.items():
        if stated.get(key, "") not in ("", "0"):
            hints.add_resource(resource, stated[key])
    if stated.get("gpu-count", "") not in ("", "0"):
        if "/" in (resource := stated.get("gpu-type", "")):
            hints.add_resource(resource, stated["gpu-count"])
        else:
            hints.warnings.append(
                "skipping its gpu-count: set gpu-type to a resource, such as nvidia.com/gpu"
            )
    for label in _listed(stated.get("labels", "")):
        key, equals, value = label.partition("=")
        if equals:
            hints.add_label(key, value)
        else:
            hints.warnings.append(f"skipping its label {label!r}: write KEY=VALUE")
    for taint in _listed(stated.get("taints", "")):
        key_and_value, _, effect = taint.partition(":")
        key, _, value = key_and_value.partition("=")
        hints.add_taint(key, f"{value}:{effect}")
    for key, text in annotations.items():
        # The protocol has no field for the startup time.
        if key.startswith(_OPTION) and text and key != f"{_OPTION}maxnodestartuptime":
            hints.add_option(key.removeprefix(_OPTION), text.lower())


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
