"""Looks at a node again before each try at removing its machine.

The autoscaler vouches for the moment at which it asks. A removal that the cloud holds up goes through
later, and by then a scheduler with an old cache may have bound a pod there, or the taint may be gone:
a restarted autoscaler lifts it, and so does a scale-up under Claudie.
"""

from typing import Protocol

from autoscaler_adapter.errors import TransientError
from autoscaler_adapter.model.cluster import Cluster
from autoscaler_adapter.model.group import Instance
from autoscaler_adapter.pools.state import DeletionCheck, StillInUseError


class ClusterSource(Protocol):
    """The last known state of a cluster, and why it may be out of date."""

    def snapshot(self) -> Cluster: ...

    def stale_reason(self) -> str | None: ...


def deletion_check(cache: ClusterSource, machine: Instance) -> DeletionCheck | None:
    """Returns a check that raises if this removal should not go on, or None for a machine with no node.

    Only what changes from now on counts: which pods may go down with a node is the autoscaler's call.
    """
    cluster, was_current = cache.snapshot(), not cache.stale_reason()
    by_id = (node for node in cluster.nodes.values() if node.provider_id == machine.id)
    before = next(by_id, None) or cluster.nodes.get(machine.node_name or "")
    if before is None:
        return None
    name, was_tainted = before.name, before.deleting
    known = {(pod.key, pod.uid) for pod in cluster.pods_by_node.get(name, ())}

    def check() -> None:
        # A cache that was lost already may stay so for good, and must not block the pool's other writes.
        if was_current and cache.stale_reason():
            raise TransientError(f"the cluster cache is stale, so node {name} may be in use again")
        now = cache.snapshot()
        if name not in now.nodes:
            return
        for pod in now.pods_by_node.get(name, ()):
            if (pod.key, pod.uid) not in known and not pod.tied_to_node and not pod.deleting:
                raise StillInUseError(f"pod {pod.key} has landed on node {name} since its drain")
        if was_tainted and not (now.nodes[name].deleting or now.nodes[name].cordoned):
            raise StillInUseError(f"node {name} is back in service, as the autoscaler's taint is gone")

    return check
