"""Times every call to a back end."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from autoscaler_adapter.model.group import GroupState
from autoscaler_adapter.ports import Backend
from autoscaler_adapter.telemetry.metrics import Metrics


class MeasuredBackend:
    def __init__(self, backend: Backend, pool_id: str, metrics: Metrics) -> None:
        self._backend = backend
        self._pool_id = pool_id
        self._metrics = metrics

    def read(self) -> GroupState:
        with self._measuring("read"):
            return self._backend.read()

    def set_target(self, size: int) -> None:
        with self._measuring("set_target"):
            self._backend.set_target(size)

    def delete(self, instance_id: str) -> None:
        with self._measuring("delete"):
            self._backend.delete(instance_id)

    @contextmanager
    def _measuring(self, call: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        except Exception as error:
            self._metrics.errors.labels(self._pool_id, call, type(error).__name__).inc()
            raise
        finally:
            self._metrics.seconds.labels(self._pool_id, call).observe(time.perf_counter() - began)
