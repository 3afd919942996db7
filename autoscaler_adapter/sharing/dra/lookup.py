"""Looks up, in DRA's objects, a node's devices and allocations, and what a pod's claims ask for."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from autoscaler_adapter.model.cluster import Cluster, Node, Pod, PodSpec
from autoscaler_adapter.model.devices import (
    GPU_DRIVERS,
    OTHER_DEVICES,
    UNRESOLVED_CLAIM,
    AllocatedDevice,
    Device,
    DeviceClaim,
    DeviceClass,
    PodResourceClaim,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)
from autoscaler_adapter.model.frozen import EMPTY, FrozenMap
from autoscaler_adapter.sharing.dra.drivers import USUAL_CLASSES
from autoscaler_adapter.sharing.dra.selectors import required_value

_KINDS = (DeviceClass, ResourceSlice, ResourceClaim, ResourceClaimTemplate)
_SPARE_SPECS = 10_000
_PoolKey = tuple[str, str]
"""A driver, and the name of one of its pools."""


def is_readable(cluster: Cluster) -> bool:
    """Returns whether the cluster has DRA's API, and the adapter the rights to it."""
    return cluster.unreadable.isdisjoint(_KINDS)


def with_devices(cluster: Cluster) -> Cluster:
    """Returns the cluster with `devices` and `allocations` on its nodes, and `device_claims` on its pods."""
    return DeviceLookup().apply(cluster)


class DeviceLookup:
    """Does `with_devices` pass after pass. What has not changed stays the same object."""

    def __init__(self) -> None:
        self._nodes, self._pods = _Nodes(), _Pods()

    def apply(self, cluster: Cluster) -> Cluster:
        if not is_readable(cluster):
            return cluster
        cluster = self._nodes.apply(cluster)
        return self._pods.apply(cluster, self._nodes.node_of_pool)


class _Nodes:
    def __init__(self) -> None:
        self.node_of_pool: dict[_PoolKey, str] = {}
        self._slices: Mapping[str, ResourceSlice] = EMPTY
        self._claims: Mapping[str, ResourceClaim] = EMPTY
        self._listed: dict[str, tuple[list[ResourceSlice], tuple[Device, ...], set[_PoolKey]]] = {}
        self._allocated: dict[_PoolKey, dict[str, list[AllocatedDevice]]] = {}
        self._known: dict[str, tuple[Node, Node]] = {}
        """Each node as given, and as returned."""

    def apply(self, cluster: Cluster) -> Cluster:
        changed = self._follow_slices(cluster.all(ResourceSlice))
        changed.update(
            self.node_of_pool.get(pool, "") for pool in self._follow_claims(cluster.all(ResourceClaim))
        )
        before, self._known = self._known, {}
        for name, (_, devices, pools) in self._listed.items():
            if (node := cluster.nodes.get(name)) is None:
                continue
            if name in changed or (known := before.get(name)) is None or known[0] is not node:
                claims = (each for pool in pools for each in self._allocated.get(pool, EMPTY).items())
                allocations = tuple((key, result) for key, results in claims for result in results)
                known = node, replace(node, devices=devices, allocations=allocations)
            self._known[name] = known
        if not self._known:
            return cluster
        return replace(
            cluster, nodes=FrozenMap({**cluster.nodes, **{k: v[1] for k, v in self._known.items()}})
        )

    def _follow_slices(self, slices: Mapping[str, ResourceSlice]) -> set[str]:
        """Returns the nodes whose slices have changed."""
        if slices is self._slices:
            return set()
        by_node: dict[str, list[ResourceSlice]] = defaultdict(list)
        for _, each in sorted(slices.items()):
            if each.node_name:
                by_node[each.node_name].append(each)
        before, self._slices = self._listed, slices
        changed = {name for name, own in by_node.items() if name not in before or before[name][0] != own}
        self._listed = {
            name: (own, tuple(_devices(own)), {(each.driver, each.pool) for each in own})
            if name in changed
            else before[name]
            for name, own in by_node.items()
        }
        self.node_of_pool = {pool: name for name, (_, _, pools) in self._listed.items() for pool in pools}
        return changed

    def _follow_claims(self, claims: Mapping[str, ResourceClaim]) -> set[_PoolKey]:
        """Returns the pools whose allocations have changed."""
        before, self._claims, changed = self._claims, claims, set[_PoolKey]()
        if claims is before:
            return changed
        for key in [key for key, claim in before.items() if claims.get(key) is not claim]:
            for pool in {(each.driver, each.pool) for each in before[key].allocation or ()}:
                changed.add(pool)
                del self._allocated[pool][key]
                if not self._allocated[pool]:
                    del self._allocated[pool]
        for key in [key for key, claim in claims.items() if before.get(key) is not claim]:
            for result in claims[key].allocation or ():
                changed.add(pool := (result.driver, result.pool))
                self._allocated.setdefault(pool, {}).setdefault(key, []).append(result)
        return changed


def _devices(slices: Sequence[ResourceSlice]) -> Iterator[Device]:
    """Yields the devices of each pool's newest generation, if all its slices are there."""
    for pool in sorted({(each.driver, each.pool) for each in slices}):
        own = [each for each in slices if (each.driver, each.pool) == pool]
        generation = max(each.generation for each in own)
        own = [each for each in own if each.generation == generation]
        if len(own) >= own[0].slice_count:
            sets = {name: counters for each in own for name, counters in each.counter_sets.items()}
            for device in (device for each in own for device in each.devices):
                yield device._replace(counters=sets.get(device.counter_set, EMPTY))


class _Pods:
    def __init__(self) -> None:
        self._cluster = Cluster()
        self._node_of_pool: Mapping[_PoolKey, str] = {}
        self._classes: Mapping[str, DeviceClass] = EMPTY
        self._named: dict[str, tuple[tuple[Pod, ...], list[str]]] = {}
        """By node: its pods as given, and the claims that they name themselves."""
        self._shared: set[str] = set()
        self._known: dict[str, tuple[Pod, ...]] = {}
        self._waiting: dict[int, tuple[Pod, list[object], Pod]] = {}
        """By a waiting pod's id: the pod, what its result rests on, and that result."""
        self._specs: dict[tuple[int, object], tuple[PodSpec, PodSpec]] = {}
        self._with_classes: dict[tuple[DeviceClaim, bool], DeviceClaim | None] = {}

    def apply(self, cluster: Cluster, node_of_pool: Mapping[_PoolKey, str]) -> Cluster:
        if not any(map(cluster.all, _KINDS)):
            return cluster
        self._cluster, self._node_of_pool = cluster, node_of_pool
        mostly_gone = len(self._specs) > 2 * len(cluster.all(ResourceClaim)) + _SPARE_SPECS
        if cluster.all(DeviceClass) != self._classes or mostly_gone:
            self._classes, self._known, self._waiting = cluster.all(DeviceClass), {}, {}
            self._specs, self._with_classes = {}, {}
        known = self._unchanged({**cluster.pods_by_node, "": cluster.unbound})
        self._known, by_node = {}, {}
        for name, given in cluster.pods_by_node.items():
            if (pods := known.get(name)) is None:
                pods = tuple(map(self._resolved, given)) if any(p.resource_claims for p in given) else given
                # The watch on claims may be behind that on pods.
                if any(UNRESOLVED_CLAIM in pod.spec.unmodelled for pod in pods):
                    by_node[name] = pods
                    continue
            by_node[name] = self._known[name] = pods
        return replace(cluster, pods_by_node=FrozenMap(by_node), unbound=tuple(self._unbound(cluster)))

    def _unbound(self, cluster: Cluster) -> Iterator[Pod]:
        before, self._waiting = self._waiting, {}
        claims, templates = cluster.all(ResourceClaim), cluster.all(ResourceClaimTemplate)
        for pod in cluster.unbound:
            basis: list[object] = []
            for each in pod.resource_claims:
                claim = claims.get(key := f"{pod.namespace}/{each.claim}")
                basis += claim or templates.get(f"{pod.namespace}/{each.template}"), key in self._shared
            if (known := before.get(id(pod))) is None or known[1] != basis:
                known = pod, basis, self._resolved(pod)
            self._waiting[id(pod)] = known
            yield known[2]

    def _unchanged(self, by_node: Mapping[str, tuple[Pod, ...]]) -> dict[str, tuple[Pod, ...]]:
        """Finds the claims that several pods use. Returns the last results that still hold."""
        before, known = self._named, self._known
        self._named = {
            name: before[name]
            if name in before and before[name][0] is pods
            else (pods, list(_named_claims(pods)))
            for name, pods in by_node.items()
        }
        users = Counter(key for _, keys in self._named.values() for key in keys)
        shared = {key for key, count in users.items() if count > 1}
        changed, self._shared = shared ^ self._shared, shared
        return {
            name: pods
            for name, pods in known.items()
            if self._named.get(name) is before[name] and changed.isdisjoint(before[name][1])
        }

    def _resolved(self, pod: Pod) -> Pod:
        if UNRESOLVED_CLAIM not in pod.spec.unmodelled:
            return pod
        references = {each.claim or at: each for at, each in enumerate(pod.resource_claims)}.values()
        found = {at: self._claim(pod, each) for at, each in enumerate(references) if not each.extended}
        key = id(pod.spec), tuple(found.values())
        if key not in self._specs:
            # Holding the given spec keeps its id from being used again.
            self._specs[key] = pod.spec, _with_claims(pod.spec, found.values())
        gpus = (each for at, each in enumerate(references) if each.extended or found[at][0])
        return replace(pod, spec=self._specs[key][1], resource_claims=tuple(gpus))

    def _claim(self, pod: Pod, reference: PodResourceClaim) -> tuple[DeviceClaim | None, str]:
        """Returns what the claim asks of GPUs, and what else it asks, as an entry of `unmodelled`."""
        key, waits = f"{pod.namespace}/{reference.claim}", not pod.node_name
        claim = self._cluster.all(ResourceClaim).get(key)
        source = claim or self._cluster.all(ResourceClaimTemplate).get(
            f"{pod.namespace}/{reference.template}"
        )
        if source is None and pod.admitted and waits:
            kind = "ResourceClaim" if reference.claim else "ResourceClaimTemplate"
            fault = f"needs {kind} {reference.claim or reference.template}, which does not exist"
            return DeviceClaim(fault=fault), ""
        if source is None:
            return None, UNRESOLVED_CLAIM
        if (known := (source.spec, pod.admitted)) not in self._with_classes:
            # Files seldom come with the classes that the drivers install.
            classes = self._classes if pod.admitted else {**USUAL_CLASSES, **self._classes}
            self._with_classes[known] = _of_gpus(source.spec, classes, is_live=pod.admitted)
        if (asked := self._with_classes[known]) is None:
            return None, UNRESOLVED_CLAIM
        other = OTHER_DEVICES * (len(asked.requests) < len(source.spec.requests) and not asked.fault)
        if not (asked.requests or asked.fault):
            return None, other
        if waits and claim and claim.allocation:
            first = claim.allocation[0]
            node = self._node_of_pool.get((first.driver, first.pool), first.pool)
            return asked._replace(shared_as=key, node_name=node), other
        return (asked._replace(shared_as=key) if key in self._shared else asked), other


def _named_claims(pods: Iterable[Pod]) -> Iterator[str]:
    for pod in pods:
        if pod.resource_claims:
            yield from {f"{pod.namespace}/{each.claim}" for each in pod.resource_claims if not each.template}


def _with_claims(spec: PodSpec, found: Iterable[tuple[DeviceClaim | None, str]]) -> PodSpec:
    found = list(found)
    unmodelled = [each for each in spec.unmodelled if each != UNRESOLVED_CLAIM] + [
        text for _, text in found if text
    ]
    claims = tuple(claim for claim, _ in found if claim)
    return replace(spec, device_claims=claims, unmodelled=tuple(dict.fromkeys(unmodelled)))


def _of_gpus(claim: DeviceClaim, classes: Mapping[str, DeviceClass], *, is_live: bool) -> DeviceClaim | None:
    """Returns the requests for GPUs, with their classes' selectors. None if a class is not in the files."""
    requests = []
    for request in claim.requests:
        if missing := next((each.device_class for each in request if each.device_class not in classes), None):
            return (
                DeviceClaim(fault=f"needs DeviceClass {missing}, which does not exist") if is_live else None
            )
        options = [
            each._replace(selectors=classes[each.device_class].selectors + each.selectors) for each in request
        ]
        if all(required_value(each.selectors, "driver") in (None, *GPU_DRIVERS) for each in options):
            requests.append(tuple(options))
    return claim._replace(requests=tuple(requests))
