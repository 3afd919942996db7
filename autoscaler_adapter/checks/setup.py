"""What the checks look at."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from autoscaler_adapter.model.cluster import Cluster, ConfigMap, DaemonSet, Node, Pod
from autoscaler_adapter.model.config import Config
from autoscaler_adapter.model.plan import Supply
from autoscaler_adapter.model.pool import Pool, Resolution
from autoscaler_adapter.model.sharing import SharingMode
from autoscaler_adapter.planner.supply import supplies_from
from autoscaler_adapter.sharing.detect.components import Role, having_role


@dataclass(frozen=True)
class Setup:
    """The files and the cluster, merged."""

    resolution: Resolution
    config: Config = field(default_factory=Config)
    cluster: Cluster = field(default_factory=Cluster)
    config_maps: tuple[ConfigMap, ...] = ()
    now: float = 0.0

    def gpu_pools(self, *modes: SharingMode) -> list[Pool]:
        """Those in one of the modes, or all."""
        pools = self.resolution.pools
        return [pool for pool in pools if pool.gpus and (not modes or pool.sharing.mode in modes)]

    def nodes_of(self, pool: Pool) -> list[Node]:
        names = next(supply.nodes for supply in self.supplies if supply.pool.id == pool.id)
        return [self.cluster.nodes[name] for name in sorted(names)]

    def plugins(self, role: Role) -> tuple[DaemonSet, ...]:
        return having_role(self.cluster.daemon_sets, role)

    @cached_property
    def supplies(self) -> list[Supply]:
        return supplies_from(self.cluster, self.resolution.pools)

    @cached_property
    def workloads(self) -> tuple[tuple[str, Pod], ...]:
        """A workload's name with one pod for each form that its pods take, a waiting one if there is any."""
        forms: dict[object, tuple[str, Pod]] = {}
        for pod in self._pods():
            name = workload_name(pod)
            forms.setdefault((name, pod.spec), (name, pod))
        return tuple(forms.values())

    def _pods(self) -> Iterator[Pod]:
        yield from (pod for pod in self.cluster.pods() if not pod.deleting)
        yield from (daemon_set.pod for daemon_set in self.cluster.daemon_sets)


def workload_name(pod: Pod) -> str:
    """`Deployment default/llm`: the object that the user edits."""
    owner = pod.owner
    if owner is None or owner.kind == "Node":
        return f"Pod {pod.key}"
    suffix = f"-{pod.labels.get('pod-template-hash')}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        return f"Deployment {pod.namespace}/{owner.name.removesuffix(suffix)}"
    return f"{owner.kind} {pod.namespace}/{owner.name}"


def pool_name(pool: Pool) -> str:
    return f"pool {pool.id}"
