"""Waiting pods that no pool can serve."""

from collections.abc import Iterator
from dataclasses import replace

from autoscaler_adapter.checks.finding import Finding, Level, finding
from autoscaler_adapter.checks.nodes import GPU_DOMAINS
from autoscaler_adapter.checks.setup import Setup
from autoscaler_adapter.model.cluster import Pod
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.planner.planner import Planner
from autoscaler_adapter.sharing.base import GANG_ANNOTATION

_HOST_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_KAI_ANNOTATIONS = ("gpu-fraction", "gpu-memory")


def check_fit(setup: Setup) -> Iterator[Finding]:
    waiting = [(name, pod) for name, pod in setup.workloads if pod.unschedulable and not pod.tied_to_node]
    if not waiting:
        return
    planner = Planner(setup.cluster, setup.supplies, sharing=setup.resolution.sharing)
    for subject, pod in waiting:
        yield from _invisible(subject, pod)
        if not planner.usable_pools(pod):
            yield from _too_large(subject, pod, planner, is_certain=not setup.resolution.errors)


def _too_large(subject: str, pod: Pod, planner: Planner, *, is_certain: bool) -> Iterator[Finding]:
    """It is not certain while a pool that might hold the pod is left out."""
    explanation = planner.explain(pod)
    if None in explanation.nodes.values():
        return
    wants_gpu = planner.wants_gpu(pod) or any(name.startswith(GPU_DOMAINS) for name in pod.spec.requests())
    # A pod without a GPU that selectors or taints keep off every pool is meant for other nodes.
    if not wants_gpu and not any(
        each and each.resource in _HOST_RESOURCES for each in explanation.pools.values()
    ):
        return
    alone = FrozenMap({key: value for key, value in pod.annotations.items() if key != GANG_ANNOTATION})
    if reason := planner.plan([replace(pod, annotations=alone)]).unplaceable.get(pod.key):
        yield finding(
            "pod-fits-no-pool",
            Level.ERROR if wants_gpu and is_certain else Level.WARNING,
            subject,
            fault=f"no pool can hold it ({reason})",
            consequence="no new node will end its wait",
            fix="change what it asks for, or add a pool that offers it",
        )


def _invisible(subject: str, pod: Pod) -> Iterator[Finding]:
    if key := next((key for key in _KAI_ANNOTATIONS if key in pod.annotations), None):
        fault, fix = f"it asks for a GPU in KAI's annotation {key}", "turn on KAI's node-scale-adjuster"
    elif "a resource claim" in pod.spec.unmodelled:
        fault, fix = "it asks for a device by a ResourceClaim", "keep the pool's min at 1 or more"
    else:
        return
    consequence = "no template can offer what it asks for, and it does not wake an empty pool"
    yield finding("request-not-seen", Level.WARNING, subject, fault=fault, consequence=consequence, fix=fix)
