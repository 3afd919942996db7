"""A live cluster as the model's Cluster: read once, or followed."""

import logging
import threading
import time
from collections.abc import Callable

from autoscaler_adapter.errors import AdapterError, DeniedError, NotFoundError
from autoscaler_adapter.kube.client import KubeClient
from autoscaler_adapter.kube.reflector import Reflector
from autoscaler_adapter.kube.store import NODES, Store
from autoscaler_adapter.model.cluster import Cluster

log = logging.getLogger(__name__)

_PROBE_EVERY_SECONDS = 2.0
_PROBE_TIMEOUT_SECONDS = 5.0
_PATIENCE_SECONDS = _PROBE_EVERY_SECONDS + _PROBE_TIMEOUT_SECONDS


def read_cluster(client: KubeClient) -> Cluster:
    store = Store()
    for table in store.tables:
        try:
            Reflector(client, table, lambda: None).load()
        except (DeniedError, NotFoundError):
            if not table.kind.optional:
                raise
    return store.snapshot()


class ClusterCache:
    """Follows the cluster in the background, and knows when it has lost track.

    `on_change` is called from the view's threads when the snapshot or the staleness has changed. It must
    be quick: set an event. A watch is silent both when nothing happens and when the server hangs, so the
    view also asks for one node every two seconds.
    """

    def __init__(self, client: KubeClient, on_change: Callable[[], None]) -> None:
        self._client, self._on_change = client, on_change
        self._store = Store()
        self._reflectors = [Reflector(client, table, self._changed) for table in self._store.tables]
        self._required = [reflector for reflector in self._reflectors if not reflector.kind.optional]
        self._answered_at = time.monotonic()
        self._stopping = threading.Event()

    def start(self) -> None:
        self._answered_at = time.monotonic()
        for reflector in self._reflectors:
            threading.Thread(target=reflector.run, name=f"watch-{reflector.kind.name}", daemon=True).start()
        threading.Thread(target=self._probe, name="probe-cluster", daemon=True).start()

    def stop(self) -> None:
        """Returns at once. The threads end as their calls do."""
        self._stopping.set()
        for reflector in self._reflectors:
            reflector.stop()

    def wait_synced(self, timeout: float) -> bool:
        """Whether the view became current in time, with each optional kind loaded or given up on."""
        deadline = time.monotonic() + timeout
        while self.stale_reason() or not all(reflector.tried for reflector in self._reflectors):
            if time.monotonic() >= deadline or self._stopping.wait(0.02):
                return False
        return True

    def snapshot(self) -> Cluster:
        """The last known state, which may be stale or, at first, partial."""
        return self._store.snapshot()

    def stale_reason(self) -> str | None:
        if self._stopping.is_set():
            return "the view has stopped"
        for reflector in self._required:
            if problem := reflector.problem:
                return problem
        return "the API server does not answer" if self.age_seconds() > _PATIENCE_SECONDS else None

    def age_seconds(self) -> float:
        """Since the view was last known to be current."""
        behind = (reflector.behind_since for reflector in self._required)
        return time.monotonic() - min([self._answered_at, *filter(None, behind)])

    def _changed(self) -> None:
        if not self._stopping.is_set():
            self._on_change()

    def _probe(self) -> None:
        was_stale = False
        while not self._stopping.wait(_PROBE_EVERY_SECONDS):
            try:
                self._client.get(NODES.path, {"limit": 1}, timeout=_PROBE_TIMEOUT_SECONDS)
                self._answered_at = time.monotonic()
            except AdapterError:
                # The watches may hang on the same dead route, and then cannot vouch for the view.
                for reflector in self._reflectors:
                    reflector.reconnect()
            reason = self.stale_reason()
            if (reason is not None) != was_stale and not self._stopping.is_set():
                was_stale = not was_stale
                if reason:
                    log.warning("the view of the cluster is not current: %s", reason)
                else:
                    log.info("the view of the cluster is current")
                self._changed()
