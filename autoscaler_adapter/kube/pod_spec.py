"""Converts a pod's spec from the API's form to the model's."""

from collections.abc import Iterator, Mapping

from autoscaler_adapter.kube import wire
from autoscaler_adapter.kube.values import amounts, shared, text, text_map
from autoscaler_adapter.kube.wire import ObjectError
from autoscaler_adapter.model.cluster import (
    AntiAffinityTerm,
    Container,
    HostPort,
    NodeSelectorTerm,
    PodSpec,
    Requirement,
    Toleration,
)
from autoscaler_adapter.model.frozen import EMPTY, Amounts, FrozenMap

_LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_NODE_OPERATORS = (*_LABEL_OPERATORS, "Gt", "Lt")
_TRUE_IN_GO = frozenset({"1", "t", "T", "true", "True", "TRUE"})


def pod_spec(spec: wire.PodSpec, labels: Mapping[str, str], path: str) -> PodSpec:
    """Returns the parts of a spec that affect scheduling. `path` is its field path, for errors."""
    if not spec.containers:
        raise ObjectError(f"{path}.containers", "is missing or empty; list at least one container")
    containers = _containers(spec.containers, f"{path}.containers")
    init_containers = _containers(spec.init_containers, f"{path}.initContainers", init=True)
    anti_affinity = f"{path}.affinity.podAntiAffinity.{wire.REQUIRED}"
    converted = PodSpec(
        containers=containers,
        init_containers=init_containers,
        overhead=amounts(spec.overhead, f"{path}.overhead"),
        pod_level_requests=_pod_level(spec.resources, containers + init_containers, f"{path}.resources"),
        node_selector=text_map(spec.node_selector),
        node_affinity=_node_affinity(spec.affinity.node_affinity.required, path),
        anti_affinity=tuple(
            _anti_affinity(term, labels, f"{anti_affinity}[{index}]")
            for index, term in enumerate(spec.affinity.pod_anti_affinity.required)
        ),
        tolerations=shared(
            tuple(Toleration(t.key, t.operator or "Equal", t.value, t.effect) for t in spec.tolerations)
        ),
        host_ports=tuple(_host_ports(spec)),
        scheduler_name=text(spec.scheduler_name or "default-scheduler"),
        priority=spec.priority,
        unmodelled=_unmodelled(spec),
    )
    return shared(converted)


def _containers(containers: list[wire.Container], path: str, init: bool = False) -> tuple[Container, ...]:
    return shared(tuple(_container(each, f"{path}[{index}]", init) for index, each in enumerate(containers)))


def _container(container: wire.Container, path: str, init: bool) -> Container:
    resources = container.resources
    limits = amounts(resources.limits, f"{path}.resources.limits")
    control = [variable.value for variable in container.env if variable.name == "CUDA_DISABLE_CONTROL"]
    return Container(
        name=text(container.name),
        image=text(container.image),
        requests=amounts(resources.limits | resources.requests, f"{path}.resources.requests"),
        limits=limits,
        sidecar=init and container.restart_policy == "Always",
        privileged=container.security_context is not None and container.security_context.privileged,
        cuda_control_disabled=bool(control) and control[-1] in _TRUE_IN_GO,
        args=(*container.command, *container.args) if _runs_autoscaler(container) else (),
    )


def _runs_autoscaler(container: wire.Container) -> bool:
    programs = (container.image, *container.command[:1], *container.args[:1])
    return any("cluster-autoscaler" in program.rpartition("/")[2] for program in programs)


def _pod_level(
    resources: wire.ResourceRequirements | None, containers: tuple[Container, ...], path: str
) -> Amounts:
    if resources is None:
        return EMPTY
    # The API server takes a pod-level limit as the request only where no container asks for the resource.
    defaults = {
        name: amount
        for name, amount in amounts(resources.limits, f"{path}.limits").items()
        if not any(name in container.requests for container in containers)
    }
    return FrozenMap({**defaults, **amounts(resources.requests, f"{path}.requests")})


def _requirements(
    expressions: list[wire.Expression], operators: tuple[str, ...], path: str
) -> tuple[Requirement, ...]:
    for index, expression in enumerate(expressions):
        if expression.operator not in operators:
            raise ObjectError(f"{path}[{index}].operator", f"is unknown; write one of {', '.join(operators)}")
    return tuple(Requirement(text(e.key), text(e.operator), tuple(map(text, e.values))) for e in expressions)


def _node_affinity(required: wire.NodeSelector | None, path: str) -> tuple[NodeSelectorTerm, ...] | None:
    if required is None:
        return None
    path = f"{path}.affinity.nodeAffinity.{wire.REQUIRED}.nodeSelectorTerms"
    return tuple(
        NodeSelectorTerm(
            _requirements(term.match_expressions, _NODE_OPERATORS, f"{path}[{index}].matchExpressions"),
            _requirements(term.match_fields, _NODE_OPERATORS, f"{path}[{index}].matchFields"),
        )
        for index, term in enumerate(required.node_selector_terms)
    )


def _anti_affinity(term: wire.PodAffinityTerm, labels: Mapping[str, str], path: str) -> AntiAffinityTerm:
    namespaces = tuple(term.namespaces) if term.namespace_selector is None else None
    if term.label_selector is None:
        return AntiAffinityTerm(term.topology_key, None, namespaces)
    expressions = term.label_selector.match_expressions
    selector = [
        *(Requirement(key, "In", (value,)) for key, value in term.label_selector.match_labels.items()),
        *_requirements(expressions, _LABEL_OPERATORS, f"{path}.labelSelector.matchExpressions"),
        # The API server adds these when it creates the pod, so a live pod has them twice here.
        *(Requirement(key, "In", (labels[key],)) for key in term.match_label_keys if key in labels),
        *(Requirement(key, "NotIn", (labels[key],)) for key in term.mismatch_label_keys if key in labels),
    ]
    return AntiAffinityTerm(term.topology_key, tuple(dict.fromkeys(selector)), namespaces)


def _host_ports(spec: wire.PodSpec) -> Iterator[HostPort]:
    sidecars = (container for container in spec.init_containers if container.restart_policy == "Always")
    for container in (*spec.containers, *sidecars):
        for port in container.ports:
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                yield HostPort(number, port.protocol or "TCP", port.host_ip)


def _unmodelled(spec: wire.PodSpec) -> tuple[str, ...]:
    spreads, volumes = spec.topology_spread_constraints, spec.volumes
    selectors = (term.namespace_selector for term in spec.affinity.pod_anti_affinity.required)
    found = {
        "topology spread": any(spread.when_unsatisfiable != "ScheduleAnyway" for spread in spreads),
        "pod affinity": spec.affinity.pod_affinity.required,
        "anti-affinity by namespace labels": any(
            s and (s.match_labels or s.match_expressions) for s in selectors
        ),
        "a persistent volume claim": any(volume.persistent_volume_claim for volume in volumes),
        "an ephemeral volume claim": any(volume.ephemeral for volume in volumes),
        "an attached disk": any(map(_is_attached_disk, volumes)),
        "a resource claim": spec.resource_claims,
        "a numeric toleration": any(toleration.operator in ("Gt", "Lt") for toleration in spec.tolerations),
        "a scheduling group": spec.workload_ref or spec.scheduling_group,
    }
    return tuple(constraint for constraint, present in found.items() if present)


def _is_attached_disk(volume: wire.Volume) -> bool:
    in_a_cloud = volume.aws_elastic_block_store or volume.azure_disk or volume.gce_persistent_disk
    return bool(in_a_cloud or volume.cinder or volume.iscsi or volume.rbd)
