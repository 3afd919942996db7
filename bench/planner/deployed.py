"""The busy cluster as people deploy it: over three zones, each pod with a claim and a spread constraint."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from autoscaler_adapter.model.cluster import (
    Cluster,
    Node,
    NodeSelectorTerm,
    Pod,
    PodSpec,
    Requirement,
    SpreadConstraint,
)
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.plan import Supply
from autoscaler_adapter.model.storage import (
    ZONE_LABEL,
    ClaimSpec,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)

ZONES = ("a", "b", "c")
_DRIVER = "disk.example.com"
_DISKS = {
    zone: PersistentVolume(_DRIVER, (NodeSelectorTerm((Requirement(ZONE_LABEL, "In", (zone,)),)),))
    for zone in ZONES
}
_CLAIM = ClaimSpec("disk", ("ReadWriteOnce",), 2**30)


def deployed(
    cluster: Cluster, supplies: Sequence[Supply], waiting: Sequence[Pod]
) -> tuple[Cluster, list[Supply]]:
    """Returns the cluster, with the waiting pods in it, and each pool once for each zone.

    Pods that ask alike are one workload. A running pod's disk is in its node's zone. Every other waiting
    workload gets its disks on first use. The rest are a new revision, with disks dealt over the zones.
    """
    zone_of = {name: ZONES[at % len(ZONES)] for at, name in enumerate(cluster.nodes)}
    apps: dict[PodSpec, int] = {}
    dealt: dict[int, int] = {}
    pods, claims, volumes = [], {}, {}
    for pod in (*cluster.pods(), *waiting):
        app = apps.setdefault(pod.spec, len(apps))
        name, zone = f"app-{app}", zone_of.get(pod.node_name)
        if zone is None and app % 2:
            dealt[app] = dealt.get(app, 0) + 1
            name, zone = f"app-{app}-new", ZONES[dealt[app] % len(ZONES)]
        pods.append(replace(pod, spec=_spread(pod.spec, name), labels=_labels(name), claims=(pod.name,)))
        claims[pod.key] = PersistentVolumeClaim(_CLAIM, pod.name if zone else "", bound=bool(zone))
        if zone:
            volumes[pod.name] = _DISKS[zone]
    objects = {
        PersistentVolumeClaim: claims,
        PersistentVolume: volumes,
        StorageClass: {"disk": StorageClass(_DRIVER, waits_for_consumer=True)},
    }
    nodes = [_in_zone(node, zone_of[name]) for name, node in cluster.nodes.items()]
    zonal = []
    for supply in supplies:
        for zone in ZONES:
            pool, names = supply.pool, frozenset(name for name in supply.nodes if zone_of[name] == zone)
            pool = replace(
                pool, spec=replace(pool.spec, id=f"{pool.id}-{zone}"), template=_in_zone(pool.template, zone)
            )
            zonal.append(replace(supply, pool=pool, size=len(names), nodes=names))
    return Cluster.of(nodes, pods, objects=objects), zonal


def _in_zone(node: Node, zone: str) -> Node:
    return replace(node, labels=FrozenMap({ZONE_LABEL: zone}))


@cache
def _labels(app: str) -> FrozenMap[str]:
    return FrozenMap(app=app)


@cache
def _spread(spec: PodSpec, app: str) -> PodSpec:
    return replace(spec, spread=(SpreadConstraint(ZONE_LABEL, (Requirement("app", "In", (app,)),)),))
