"""Tells each waiting pod, once, what is being done for it."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from autoscaler_adapter.background import LogOnce
from autoscaler_adapter.decide.steering import Steering
from autoscaler_adapter.errors import AdapterError, ConflictError, NotFoundError, TransientError, shortened
from autoscaler_adapter.kube.client import KubeClient, api_path
from autoscaler_adapter.model.cluster import Pod
from autoscaler_adapter.model.plan import Room
from autoscaler_adapter.model.text import printable

log = logging.getLogger(__name__)

_PER_ROUND = 20
_MAX_MESSAGE = 1000


@dataclass(frozen=True, slots=True)
class PodEvent:
    """An Event for one waiting pod."""

    pod: Pod
    type: str
    reason: str
    message: str

    @property
    def name(self) -> str:
        """Returns a name that is the same in every process, so the API server refuses a repeat."""
        digest = hashlib.sha256(f"{self.pod.uid} {self.reason} {self.message}".encode()).hexdigest()[:16]
        return f"{self.pod.name[:200].rstrip('.-')}.{digest}"


def pod_events(steering: Steering, steers: bool) -> Iterator[PodEvent]:
    """Yields an Event for each planned pod about which there is something to say."""
    for pod in steering.pods:
        placement = steering.plan.placements.get(pod.key)
        if placement is None:
            yield PodEvent(pod, "Warning", "NoPoolFits", steering.plan.unplaceable[pod.key])
        elif not steers:
            continue
        elif (reason := steering.reasons.get(pod.key)) and pod.key not in steering.served:
            yield PodEvent(
                pod, "Warning", "SteeringOpen", f"left to the cluster-autoscaler: {reason.message}"
            )
        elif placement.room is not Room.EXISTING:
            intent = steering.intents.get(placement.pool or "")
            if placement.room is Room.COMING or (intent and intent.add):
                yield PodEvent(pod, "Normal", "PoolGrows", f"pool {placement.pool} grows for this pod")


class EventWriter:
    """Sends each pod's Events once."""

    def __init__(self, client: KubeClient, *, dry_run: bool) -> None:
        self._client = client
        self._dry_run = dry_run
        self._sent: dict[str, set[tuple[str, str]]] = {}
        self._log_once = LogOnce(log)

    def write(self, steering: Steering, steers: bool) -> None:
        """Sends a few of those not sent yet: thousands of waiting pods must not flood the API server."""
        self._sent = {pod.uid: self._sent[pod.uid] for pod in steering.pods if pod.uid in self._sent}
        budget = _PER_ROUND
        for event in pod_events(steering, steers):
            sent = self._sent.setdefault(event.pod.uid, set())
            if (event.reason, event.message) in sent:
                continue
            try:
                self._send(event)
            except (ConflictError, NotFoundError):
                pass  # Sent before a restart, or the namespace is gone.
            except AdapterError as error:
                self._log_once.log(f"cannot write Events: {error}")
                if isinstance(error, TransientError):
                    return
            sent.add((event.reason, event.message))
            if not (budget := budget - 1):
                return

    def _send(self, event: PodEvent) -> None:
        pod, now = event.pod, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        log.info("%spod %s: %s", "dry run: " if self._dry_run else "", pod.key, event.message)
        if self._dry_run:
            return
        subject = {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name}
        body = {
            "metadata": {"name": event.name},
            "involvedObject": subject | {"uid": pod.uid},
            "type": event.type,
            "reason": event.reason,
            "message": shortened(printable(event.message), _MAX_MESSAGE),
            "source": {"component": "autoscaler-adapter"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        self._client.create(api_path("api", "v1", "namespaces", pod.namespace, "events"), body)
        self._log_once.clear()
