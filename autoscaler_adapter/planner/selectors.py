"""Kubernetes' own rules on where a pod may run, other than amounts."""

import re
from collections.abc import Iterable, Mapping

from autoscaler_adapter.model.cluster import (
    AntiAffinityTerm,
    HostPort,
    Node,
    NodeSelectorTerm,
    Pod,
    PodSpec,
    Requirement,
    Taint,
    Toleration,
)
from autoscaler_adapter.model.names import HOSTNAME_LABEL, IDLE_TAINT
from autoscaler_adapter.sharing.base import Misfit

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
_ANY_ADDRESS = ("", "0.0.0.0")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def is_starting(node: Node) -> bool:
    """It has a taint that some controller will soon lift."""
    return any(taint.key.startswith(_STARTUP_TAINTS) for taint in node.taints)


def lasting_taints(node: Node) -> tuple[Taint, ...]:
    """Those that keep pods off, and that do not go by themselves."""
    return tuple(
        taint
        for taint in node.taints
        if taint.effect != "PreferNoSchedule"
        and taint.key != IDLE_TAINT
        and not taint.key.startswith(_STARTUP_TAINTS)
    )


def node_refusal(spec: PodSpec, node: Node) -> Misfit | None:
    """Why the pod cannot use the node, whatever runs there."""
    for key, value in spec.node_selector.items():
        if node.labels.get(key) != value:
            return Misfit("node selector", f"needs the node label {key}={value}")
    if spec.node_affinity is not None and not any(_term_holds(term, node) for term in spec.node_affinity):
        return Misfit("node affinity", "has a required node affinity that the node does not meet")
    for taint in lasting_taints(node):
        if not any(_tolerates(toleration, taint) for toleration in spec.tolerations):
            value = f"={taint.value}" if taint.value else ""
            return Misfit("taint", f"does not tolerate the taint {taint.key}{value}:{taint.effect}")
    return None


def selected_keys(spec: PodSpec) -> set[str]:
    """The node labels that node_refusal reads, and NAME_FIELD if it reads the name."""
    terms = spec.node_affinity or ()
    return {*spec.node_selector, *(each.key for term in terms for each in term.labels + term.fields)}


def named_nodes(spec: PodSpec) -> set[str] | None:
    """The only node names or hostnames that the pod accepts. None if it is not tied to any."""
    if HOSTNAME_LABEL in spec.node_selector:
        return {spec.node_selector[HOSTNAME_LABEL]}
    names: set[str] = set()
    for term in spec.node_affinity or ():
        naming = [each for each in term.labels + term.fields if each.key in (HOSTNAME_LABEL, NAME_FIELD)]
        if not naming or naming[0].operator != "In":
            return None
        names.update(naming[0].values)
    return names or None


def repels(term: AntiAffinityTerm, own_namespace: str, other: Pod) -> bool:
    if term.selector is None:
        return False
    if term.namespaces is not None and other.namespace not in (term.namespaces or (own_namespace,)):
        return False
    return _all_hold(term.selector, other.labels)


def clash(one: HostPort, other: HostPort) -> bool:
    same_address = one.ip == other.ip or one.ip in _ANY_ADDRESS or other.ip in _ANY_ADDRESS
    return one.port == other.port and one.protocol == other.protocol and same_address


def _term_holds(term: NodeSelectorTerm, node: Node) -> bool:
    if not term.labels and not term.fields:
        return False
    return _all_hold(term.labels, node.labels) and _all_hold(term.fields, {NAME_FIELD: node.name})


def _all_hold(requirements: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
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
