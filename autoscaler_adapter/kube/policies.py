"""Converts namespaces, quotas and disruption budgets from the API's form to the model's."""

from collections.abc import Mapping
from typing import Any

from autoscaler_adapter.kube import wire
from autoscaler_adapter.kube.convert import name_of, namespace_of
from autoscaler_adapter.kube.kind import Kind
from autoscaler_adapter.kube.selectors import label_selector
from autoscaler_adapter.kube.values import text_map
from autoscaler_adapter.kube.wire import ObjectError
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.policies import DisruptionBudget, Namespace, ResourceQuota
from autoscaler_adapter.quantity import parse_amount


def _namespace(source: wire.Object) -> Namespace:
    return Namespace(
        text_map({**source.metadata.labels, "kubernetes.io/metadata.name": name_of(source.metadata)})
    )


def _quota(source: wire.ResourceQuota) -> ResourceQuota:
    hard = {}
    for key, quantity in source.spec.hard.items():
        try:
            hard[key] = parse_amount(key.removeprefix("requests.").removeprefix("limits."), quantity)
        except ValueError as error:
            raise ObjectError(f"spec.hard.{key}", str(error)) from None
    return ResourceQuota(namespace_of(source.metadata), FrozenMap(hard))


def _budget(source: wire.PodDisruptionBudget) -> DisruptionBudget:
    selector, metadata = label_selector(source.spec.selector, "spec.selector"), source.metadata
    return DisruptionBudget(
        namespace_of(metadata), name_of(metadata), selector, source.status.disruptions_allowed
    )


def limited(quotas: Mapping[str, ResourceQuota]) -> Mapping[str, frozenset[str]]:
    """Returns, by namespace, the extended resources that the quotas limit."""
    found: dict[str, frozenset[str]] = {}
    for quota in quotas.values():
        keys = (key.partition(".") for key in quota.hard)
        if names := {name for side, _, name in keys if side in ("requests", "limits") and "/" in name}:
            found[quota.namespace] = found.get(quota.namespace, frozenset()) | names
    return FrozenMap(found)


KINDS: Mapping[str, Kind[Any]] = {
    "Namespace": Kind(
        "/api/v1/namespaces", wire.Object, _namespace, True, result=Namespace, namespaced=False
    ),
    "ResourceQuota": Kind("/api/v1/resourcequotas", wire.ResourceQuota, _quota, True, result=ResourceQuota),
    "PodDisruptionBudget": Kind(
        "/apis/policy/v1/poddisruptionbudgets",
        wire.PodDisruptionBudget,
        _budget,
        True,
        result=DisruptionBudget,
    ),
}
