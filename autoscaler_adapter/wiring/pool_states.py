"""Finds the pools that lack a back end, and reads the others' once for the commands that only look."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from autoscaler_adapter.model.config import Config
from autoscaler_adapter.model.pool import Pool, PoolNote
from autoscaler_adapter.model.providers import BACKEND_TYPES
from autoscaler_adapter.pools.node_group import NodeGroup
from autoscaler_adapter.pools.state import PoolState
from autoscaler_adapter.wiring.backends import make_backend
from autoscaler_adapter.wiring.pools import PoolResolver

_PARALLEL_READS = 8


def missing_backends(pools: Sequence[Pool], config: Config) -> dict[str, PoolNote]:
    """Returns an error, by id, for each pool that names no back end. A cluster would wait for its nodes."""
    return {
        pool.id: PoolNote(
            pool.spec.name,
            f"it names no back end, so no node would come; set pools.{pool.spec.name}.backend in Config,"
            " or write `backend: {type: simulated}` there to try it with no machines",
            "no-backend",
        )
        for pool in pools
        if not (pool.spec.backend or config.for_pool(pool.spec).backend)
    }


def shows_machines(resolver: PoolResolver) -> bool:
    """Returns whether there is a cluster or a dump of one, whose nodes the back ends' machines can match."""
    return bool(resolver.client) or any(node.provider_id for node in resolver.inputs.cluster.nodes.values())


def read_states(
    resolver: PoolResolver, pools: Sequence[Pool], *, offline: bool
) -> tuple[dict[str, PoolState], list[tuple[Pool, Exception]]]:
    """Reads each back end that can be reached. Returns the pools' states by id, and the failures."""
    if resolver.claudie:
        resolver.claudie.forbid_writes()
    reachable = {
        "cloud": not offline,
        "claudie": resolver.claudie or resolver.client,
        "kubernetes": resolver.client,
    }
    asked = [
        pool
        for pool in pools
        if reachable.get(peer := BACKEND_TYPES[pool.backend.type].talks_to)
        or (peer == "kubernetes" and pool.backend.kubeconfig)
    ]
    with ThreadPoolExecutor(_PARALLEL_READS) as readers:
        outcomes = list(zip(asked, readers.map(partial(_read, resolver), asked), strict=True))
    return (
        {pool.id: each for pool, each in outcomes if isinstance(each, PoolState)},
        [(pool, each) for pool, each in outcomes if isinstance(each, Exception)],
    )


def _read(resolver: PoolResolver, pool: Pool) -> PoolState | Exception | None:
    try:
        backend = make_backend(pool, workload_client=resolver.client, claudie=resolver.claudie)
        group = NodeGroup(pool, backend)
        group.record_read(backend.read())
        return group.state()
    except Exception as error:
        return error
