"""Label selectors, node selectors and tolerations, as Kubernetes evaluates them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from autoscaler_adapter.model.cluster import Node, NodeSelectorTerm, Requirement, Taint, Toleration
from autoscaler_adapter.model.names import IDLE_TAINT

NAME_FIELD = "metadata.name"

_STARTUP_TAINTS = (
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
    "node.cilium.io/agent-not-ready",
)
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def is_starting(node: Node) -> bool:
    """Returns whether the node has a taint that some controller will soon lift."""
    return any(taint.key.startswith(_STARTUP_TAINTS) for taint in node.taints)


def lasting_taints(node: Node) -> tuple[Taint, ...]:
    """Returns the node's taints that keep pods off, and that do not go by themselves."""
    return tuple(
        taint
        for taint in node.taints
        if taint.effect != "PreferNoSchedule"
        and taint.key != IDLE_TAINT
        and not taint.key.startswith(_STARTUP_TAINTS)
    )


def untolerated(tolerations: Sequence[Toleration], taints: Iterable[Taint]) -> Taint | None:
    """Returns the first of the taints that none of the tolerations covers."""
    return next((taint for taint in taints if not any(_tolerates(each, taint) for each in tolerations)), None)


def matches_node(terms: Iterable[NodeSelectorTerm], node: Node) -> bool:
    """Returns whether the node matches any of the terms. An empty term matches none."""
    return any(_term_holds(term, node) for term in terms)


def _term_holds(term: NodeSelectorTerm, node: Node) -> bool:
    if not term.labels and not term.fields:
        return False
    return matches_labels(term.labels, node.labels) and matches_labels(term.fields, {NAME_FIELD: node.name})


def matches_labels(requirements: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    """Returns whether the labels meet every requirement."""
    return all(_holds(requirement, labels.get(requirement.key)) for requirement in requirements)


def _holds(requirement: Requirement, value: str | None) -> bool:
    match requirement.operator, requirement.values:
        case "In", values:
            return value in values
        case "NotIn", values:
            return value not in values
        case "Exists", _:
            return value is not None
        case "DoesNotExist", _:
            return value is None
        case operator, (bound,):
            return _compares(value or "", operator, bound)
    return False


def _compares(value: str, operator: str, bound: str) -> bool:
    if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
        return False
    return int(value) > int(bound) if operator == "Gt" else operator == "Lt" and int(value) < int(bound)


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator in ("", "Equal"):
        return toleration.value == taint.value
    return toleration.operator == "Exists" or _compares(taint.value, toleration.operator, toleration.value)
