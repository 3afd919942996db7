"""Expands a workload into the pods that it would run at once."""

from dataclasses import replace

from autoscaler_adapter.kube import convert, wire
from autoscaler_adapter.kube.storage import claim_spec
from autoscaler_adapter.kube.wire import ObjectError
from autoscaler_adapter.model.cluster import Pod, PodGroup
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.storage import ClaimTemplate

MAX_REPLICAS = 150_000
"""The limit for one workload: the most pods that Kubernetes supports in a cluster."""

_VOLCANO_ENDINGS = frozenset({"Aborted", "Completed", "Failed", "Terminated"})


def replicas(kind: str, workload: wire.Workload) -> list[Pod]:
    """Returns the pods of a Deployment, ReplicaSet, ReplicationController or StatefulSet."""
    pod = convert.template_pod(kind, workload.metadata, workload.spec.template, "spec.template")
    templates = tuple(
        ClaimTemplate(each.metadata.name, claim_spec(each, f"spec.volumeClaimTemplates[{index}]"))
        for index, each in enumerate(workload.spec.volume_claim_templates)
    )
    pod = replace(pod, spec=replace(pod.spec, claim_templates=pod.spec.claim_templates + templates))
    return _copies(pod, _counted(workload.spec.replicas, "spec.replicas"))


def job(kind: str, workload: wire.Workload) -> list[Pod]:
    """Returns the pods that a Job, or one run of a CronJob, runs in parallel."""
    spec, path = workload.spec, "spec"
    if kind == "CronJob":
        spec, path = (spec.job_template or wire.Workload()).spec, "spec.jobTemplate.spec"
    pod = convert.template_pod(kind, workload.metadata, spec.template, f"{path}.template")
    count = spec.parallelism
    if spec.completions is not None:
        if spec.completions < 0:
            raise ObjectError(f"{path}.completions", "is negative; write 0 or more")
        count = min(count, max(0, spec.completions - workload.status.succeeded))
    ended = any(
        c.type in ("Complete", "Failed") and c.status.lower() == "true" for c in workload.status.conditions
    )
    if ended or spec.suspend or workload.spec.suspend:
        return []
    return _copies(pod, _counted(count, f"{path}.parallelism"))


def volcano_job(workload: wire.Workload) -> list[Pod]:
    """Returns the pods of all of a Volcano Job's tasks."""
    _count_tasks(workload)
    if workload.status.state.phase in _VOLCANO_ENDINGS:
        return []
    pods = []
    for index, task in enumerate(workload.spec.tasks):
        pod = convert.template_pod("Job", workload.metadata, task.template, f"spec.tasks[{index}].template")
        scheduler = task.template.spec.scheduler_name or workload.spec.scheduler_name or "volcano"
        member = replace(
            pod,
            name=f"{pod.name}-{task.name or f'default{index}'}",
            spec=replace(pod.spec, scheduler_name=scheduler),
            annotations=FrozenMap({**pod.annotations, "scheduling.k8s.io/group-name": pod.name}),
        )
        pods += _copies(member, task.replicas)
    return pods


def volcano_gang(workload: wire.Workload) -> PodGroup:
    """Returns the PodGroup that Volcano would create for a Job."""
    _count_tasks(workload)
    spec, metadata = workload.spec, workload.metadata
    of_tasks = sum(task.replicas if task.min_available is None else task.min_available for task in spec.tasks)
    needed = _counted(spec.min_available or of_tasks, "spec.minAvailable")
    return PodGroup(convert.namespace_of(metadata), convert.name_of(metadata), needed)


def _count_tasks(workload: wire.Workload) -> None:
    tasks = enumerate(workload.spec.tasks)
    _counted(sum(_counted(task.replicas, f"spec.tasks[{i}].replicas") for i, task in tasks), "spec.tasks")


def _counted(count: int, path: str) -> int:
    if count < 0:
        raise ObjectError(path, "is negative; write 0 or more")
    if count > MAX_REPLICAS:
        raise ObjectError(path, f"is past the limit of {MAX_REPLICAS:,} replicas; write fewer")
    return count


def _copies(pod: Pod, count: int) -> list[Pod]:
    return [replace(pod, name=f"{pod.name}-{index}") for index in range(count)]
