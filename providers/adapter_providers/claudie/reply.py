"""Takes what the adapter needs from a GetConfig reply, so that the reply and its secrets go no further."""

import re
from collections.abc import Iterator

from adapter_providers.claudie.state import (
    ORIGIN,
    ClusterState,
    NodePoolState,
    NodeState,
    Stage,
    launch_failure,
)
from autoscaler_adapter._proto import claudie_spec_pb2 as wire
from autoscaler_adapter.model.claudie import pool_spec
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.pool import Account, BackendSpec, MachineSpec, PoolSpec
from autoscaler_adapter.model.taints import Taint

_STAGES = {wire.Node.PREPARING: Stage.COMING, wire.Node.MARKED_FOR_DELETION: Stage.MARKED}
_OUT_OF_CAPACITY = re.compile(
    rb"quota|(insufficient|sufficient|out of( host)?)[\w .-]{0,30}capacity|resource_pool_exhausted"
    rb"|enough resources|(vcpu|resource_)limit_?exceeded|resource_unavailable"
    rb"|skunotavailable|allocationfailed",
    re.IGNORECASE,
)


def cluster_state(cluster: wire.ClusterState) -> ClusterState:
    """Converts the manager's message about one cluster."""
    k8s = cluster.current.k8s
    autoscaled = {pool.name: pool for pool in k8s.info.pools if pool.dynamic.autoscaler.max > 0}
    pools = {name: _pool_state(autoscaled[name], cluster) for name in sorted(autoscaled)}
    return ClusterState(pools, cluster.HasField("in_flight"), k8s.kubeconfig)


def _pool_state(pool: wire.NodePool, cluster: wire.ClusterState) -> NodePoolState:
    info = cluster.current.k8s.info
    stages = {node.name: _STAGES.get(node.status, Stage.JOINED) for node in pool.nodes}
    failure = None
    # New nodes enter the current state only once their task has ended, long after they have joined.
    for update in _updates(cluster):
        planned, built = _planned(update, pool.name), _built(update, pool.name) - stages.keys()
        removed = _removed(update, pool.name)
        if removed:
            # New nodes in a task that removes some are what a failed scale-up has left.
            stages |= dict.fromkeys(sorted(removed | built), Stage.GOING)
        elif (planned or built) and cluster.workflow.status == wire.Workflow.ERROR:
            stages |= dict.fromkeys(sorted(built), Stage.GOING)
            failure = launch_failure(
                out_of_capacity=bool(_OUT_OF_CAPACITY.search(cluster.workflow.description))
            )
        else:
            stages |= dict.fromkeys(sorted((planned | built) - stages.keys()), Stage.COMING)
    current = {node.name: node for node in pool.nodes}
    nodes = {}
    for name, stage in stages.items():
        node = current.get(name) or wire.Node()
        short_name = name.removeprefix(f"{info.name}-{info.hash}-")
        nodes[short_name] = NodeState(name, stage, node.public_address, node.role == wire.Node.API_ENDPOINT)
    failed_scale_ups = cluster.counters.failed_scale_ups.get(pool.name, 0)
    target_size = pool.dynamic.autoscaler.target_size
    return NodePoolState(_spec(pool, info.name), target_size, nodes, failure, failed_scale_ups)


def _updates(cluster: wire.ClusterState) -> Iterator[wire.Update]:
    event = cluster.in_flight
    while event.HasField("task"):
        yield event.task.update
        event = event.lower_priority


def _planned(update: wire.Update, pool: str) -> set[str]:
    existing = update.to_add.existing
    return {node.name for node in existing.nodes} if existing.pool == pool else set()


def _built(update: wire.Update, pool: str) -> set[str]:
    copies = (each for each in update.working_copy.k8s.info.pools if each.name == pool)
    names = {node.name for each in copies for node in each.nodes}
    return names.union(update.added.nodes) if update.added.pool == pool else names


def _removed(update: wire.Update, pool: str) -> set[str]:
    partial, whole = update.deleted.partial, update.deleted.whole.pool
    if update.to_delete.pool == pool:
        return set(update.to_delete.nodes)
    nodes = partial.nodes if partial.pool == pool else whole.nodes if whole.name == pool else ()
    return {node.name for node in nodes}


def _spec(pool: wire.NodePool, cluster: str) -> PoolSpec:
    dynamic, provider, machine = pool.dynamic, pool.dynamic.provider, pool.dynamic.machine
    return pool_spec(
        name=pool.name.rpartition("-")[0] or pool.name,
        id=pool.name,
        cluster=cluster,
        control=pool.is_control,
        provider_name=provider.name,
        account=Account(provider.cloud, dynamic.region, dynamic.zone, _credentials(provider)),
        instance_type=dynamic.server_type,
        # Claudie accepts a minimum above the maximum.
        min_size=min(dynamic.autoscaler.min, dynamic.autoscaler.max),
        max_size=dynamic.autoscaler.max,
        origin=ORIGIN,
        spot=dynamic.spot,
        machine=MachineSpec(machine.cpu_count, machine.memory_gb, machine.gpu_count, machine.gpu_type),
        storage_disk_gb=dynamic.storage_disk_gb,
        labels=dict(sorted(pool.labels.items())),
        annotations=dict(pool.annotations),
        taints=[Taint(*taint) for taint in sorted((t.key, t.value, t.effect) for t in pool.taints)],
        backend=BackendSpec("claudie"),
    )


def _credentials(provider: wire.Provider) -> FrozenMap[str]:
    cloud = provider.WhichOneof("secret")
    fields = getattr(provider, cloud).ListFields() if cloud else ()
    return FrozenMap({field.name: value.strip() for field, value in fields})
