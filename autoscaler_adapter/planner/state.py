"""The cluster as filters see it: the real pods, and those that a plan or a drain adds or removes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from autoscaler_adapter.model.cluster import Cluster, Node, Pod
from autoscaler_adapter.planner.snapshot import PodIndex, Snapshot

PodListener = Callable[[Pod, Node, int], None]
"""Takes a pod, its node, and how many such pods came; below 0 if they went."""


class ClusterState:
    """Tells filters of the pods that they watch, and can undo what it has told them."""

    def __init__(self, cluster: Cluster, snapshot: Snapshot, pending: Sequence[Pod]) -> None:
        self.cluster, self.snapshot = cluster, snapshot
        self.pending = pending
        """The pods that have no node yet, DaemonSets' templates included."""
        self.changes: list[tuple[Pod, Node, int]] = []
        self._listeners: dict[PodIndex, dict[Hashable, list[PodListener]]] = {}

    def watch_pods(self, index: PodIndex, key: Hashable, listener: PodListener) -> None:
        """Calls the listener for each pod with this key that is on a node, now and at every change."""
        for pod, node in self.snapshot.indexed(index).get(key, {}).values():
            listener(pod, node, 1)
        for pod, node, count in self.changes:
            if key in index(pod):
                listener(pod, node, count)
        self._listeners.setdefault(index, defaultdict(list))[key].append(listener)

    def add_pod(self, pod: Pod, node: Node, count: int = 1) -> None:
        """Puts `count` such pods on the node, or with a count below 0 takes them off."""
        self.changes.append((pod, node, count))
        self._tell(pod, node, count)

    def undo(self, keep: int = 0) -> None:
        """Takes back all but the first `keep` of `changes`."""
        while len(self.changes) > keep:
            pod, node, count = self.changes.pop()
            self._tell(pod, node, -count)

    def _tell(self, pod: Pod, node: Node, count: int) -> None:
        for index, by_key in self._listeners.items():
            for key in index(pod):
                for listener in by_key.get(key, ()):
                    listener(pod, node, count)
