"""Tells each waiting pod, once, what is being done for it."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from autoscaler_adapter.background import LogOnce
from autoscaler_adapter.decide.steering import Steering
from autoscaler_adapter.errors import AdapterError, ConflictError, NotFoundError, TransientError
from autoscaler_adapter.kube.client import KubeClient, api_path
from autoscaler_adapter.model.cluster import Pod
from autoscaler_adapter.model.plan import Room
from autoscaler_adapter.model.text import printable

log = logging.getLogger(__name__)

_PER_ROUND = 20
_MAX_MESSAGE = 1000


@dataclass(frozen=True, slots=True)
class Notice:
    pod: Pod
    type: str
    reason: str
    message: str

    @property
    def name(self) -> str:
        """The same in every process, so the API server refuses a repeat after a restart too."""
        digest = hashlib.sha256(f"{self.pod.uid} {self.reason} {self.message}".encode()).hexdigest()[:16]
        return f"{self.pod.name[:200].rstrip('.-')}.{digest}"


def notices(steering: Steering, steers: bool) -> Iterator[Notice]:
    for pod in steering.pods:
        placement = steering.plan.placements.get(pod.key)
        if placement is None:
            yield Notice(pod, "Warning", "NoPoolFits", steering.plan.unplaceable[pod.key])
        elif not steers:
            continue
        elif doubt := steering.doubts.get(pod.key):
            yield Notice(pod, "Warning", "SteeringOpen", f"left to the cluster-autoscaler: {doubt.message}")
        elif placement.room is not Room.EXISTING:
            intent = steering.intents.get(placement.pool or "")
            if placement.room is Room.COMING or (intent and intent.add):
                yield Notice(pod, "Normal", "PoolGrows", f"pool {placement.pool} grows for this pod")


class EventWriter:
    def __init__(self, client: KubeClient, *, dry_run: bool) -> None:
        self._client = client
        self._dry_run = dry_run
        self._told: dict[str, set[tuple[str, str]]] = {}
        self._log_once = LogOnce(log)

    def write(self, steering: Steering, steers: bool) -> None:
        """A few at a time: thousands of waiting pods must not flood the API server."""
        self._told = {pod.uid: self._told[pod.uid] for pod in steering.pods if pod.uid in self._told}
        budget = _PER_ROUND
        for notice in notices(steering, steers):
            told = self._told.setdefault(notice.pod.uid, set())
            if (notice.reason, notice.message) in told:
                continue
            try:
                self._send(notice)
            except (ConflictError, NotFoundError):
                pass  # Told before a restart, or the namespace is gone.
            except AdapterError as error:
                self._log_once.log(f"cannot write Events: {error}")
                if isinstance(error, TransientError):
                    return
            told.add((notice.reason, notice.message))
            if not (budget := budget - 1):
                return

    def _send(self, notice: Notice) -> None:
        pod, now = notice.pod, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        log.info("%spod %s: %s", "dry run: " if self._dry_run else "", pod.key, notice.message)
        if self._dry_run:
            return
        subject = {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": pod.namespace,
            "name": pod.name,
            "uid": pod.uid,
        }
        event = {
            "metadata": {"name": notice.name},
            "involvedObject": subject,
            "type": notice.type,
            "reason": notice.reason,
            "message": printable(notice.message)[:_MAX_MESSAGE],
            "source": {"component": "autoscaler-adapter"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        self._client.create(api_path("api", "v1", "namespaces", pod.namespace, "events"), event)
        self._log_once.clear()
