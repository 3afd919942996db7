"""Asks the API server about a node before each try at removing its machine.

The autoscaler drains the pods that its cache shows. A scheduler with an old cache may bind another, before
the call or while the cloud holds the removal up. By then the taint may be gone too: a restarted autoscaler
lifts it, and so does a scale-up under Claudie.
"""

from collections.abc import Callable
from typing import Protocol

from autoscaler_adapter.decide.timings import Timings
from autoscaler_adapter.errors import AdapterError, TransientError
from autoscaler_adapter.model.cluster import Cluster, Node, Pod
from autoscaler_adapter.model.group import Instance
from autoscaler_adapter.planner.drains.rules import needs_no_node
from autoscaler_adapter.pools.state import StillInUseError


class ClusterSource(Protocol):
    """The last known state of a cluster, why it may be out of date, and a way to ask the cluster itself."""

    def snapshot(self) -> Cluster: ...

    def stale_reason(self) -> str | None: ...

    def read_node(self, name: str | None, provider_id: str) -> Cluster:
        """Returns one node, if it exists, and its pods as they are now. Raises an AdapterError if unknown."""


class NodeCheck:
    """The DeletionCheck of one machine. `expendable_below` returns the autoscaler's priority cutoff."""

    def __init__(
        self,
        cache: ClusterSource,
        machine: Instance,
        expendable_below: Callable[[], int],
        clock: Callable[[], float],
        timings: Timings,
    ) -> None:
        self._cache, self._machine, self._timings = cache, machine, timings
        self._expendable_below, self._clock = expendable_below, clock
        cluster = cache.snapshot()
        by_id = (node for node in cluster.nodes.values() if node.provider_id == machine.id)
        node = next(by_id, None) or cluster.nodes.get(machine.node_name or "")
        self._name = node.name if node else machine.node_name
        self._never_joined = node is None and machine.failure is not None
        self._was_tainted = node is not None and node.deleting
        self._known = {(pod.key, pod.uid) for pod in cluster.pods_by_node.get(self._name or "", ())}
        self._unanswered_since: float | None = None

    def __call__(self) -> None:
        now = self._read()
        for node in now.nodes.values():
            for pod in now.pods_by_node.get(node.name, ()):
                if not self._may_go_down(pod, node):
                    raise StillInUseError(f"pod {pod.key} has landed on node {node.name}, and is not evicted")
            if self._was_tainted and not (node.deleting or node.cordoned):
                raise StillInUseError(
                    f"node {node.name} is back in service, as the autoscaler's taint is gone"
                )
            self._was_tainted |= node.deleting

    def _read(self) -> Cluster:
        try:
            cluster = self._cache.read_node(self._name, self._machine.id)
        except AdapterError as error:
            if self._never_joined:
                return Cluster()
            if self._unanswered_since is None:
                self._unanswered_since = self._clock()
            overdue = self._clock() - self._unanswered_since > self._timings.deletion_hold
            kind = StillInUseError if overdue else TransientError
            raise kind(f"the API server cannot say whether its node is in use: {error}") from error
        self._unanswered_since = None
        return cluster

    def _may_go_down(self, pod: Pod, node: Node) -> bool:
        # A pod that tolerates every taint would keep a dead machine for good.
        written_off = not node.ready and (node.deleting or self._machine.failure is not None)
        if written_off and (pod.key, pod.uid) in self._known:
            return True
        return needs_no_node(pod, self._expendable_below())
