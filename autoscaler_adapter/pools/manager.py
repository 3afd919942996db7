"""All the pools that are served, each with a thread of its own so that a slow cloud blocks no other."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable

from autoscaler_adapter.background import LogOnce
from autoscaler_adapter.errors import AdapterError, NotFoundError
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.pools.node_group import FIRST_PAUSE_SECONDS, NodeGroup
from autoscaler_adapter.pools.state import PoolState
from autoscaler_adapter.pools.target_size import Operation
from autoscaler_adapter.ports import Backend

log = logging.getLogger(__name__)

_BUSY_SECONDS = 2.0
_TROUBLED_SECONDS = 16.0
_IDLE_SECONDS = 30.0
_FRESH_SECONDS = 2.0
_WRITE_WAIT_SECONDS = 1.0


class _Worker(threading.Thread):
    def __init__(self, group: NodeGroup) -> None:
        super().__init__(name=f"pool-{group.pool.id}", daemon=True)
        self.group = group
        self.wake, self.tried = threading.Event(), threading.Event()
        self.stepped_at = 0.0
        self.stopping = False

    def run(self) -> None:
        backoff = _BUSY_SECONDS
        while not self.stopping:
            self.wake.clear()
            self.group.step()
            self.stepped_at = time.monotonic()
            self.tried.set()
            backoff = min(backoff * 1.5, _TROUBLED_SECONDS) if self.group.troubled else _BUSY_SECONDS
            self.wake.wait(backoff if self.group.busy or self.group.troubled else _IDLE_SECONDS)


class PoolManager:
    """The node groups that are served. Given a `clock`, it starts no thread: the caller steps each group."""

    def __init__(
        self, make_backend: Callable[[Pool], Backend], clock: Callable[[], float] | None = None
    ) -> None:
        self._make_backend, self._clock = make_backend, clock
        self._workers: dict[str, _Worker] = {}
        self._left_out = LogOnce(log, logging.ERROR)

    def now(self) -> float:
        return (self._clock or time.monotonic)()

    def set_pools(self, pools: Iterable[Pool], first_pause_seconds: float = FIRST_PAUSE_SECONDS) -> None:
        """Replaces the pools. One keeps its NodeGroup for as long as it resizes the same group."""
        before, after, errors = self._workers, {}, []
        for pool in pools:
            try:
                after[pool.id] = self._worker_for(pool, before.get(pool.id))
                after[pool.id].group.backoff.first_seconds = first_pause_seconds
            except AdapterError as error:
                errors.append(f"pool {pool.id} is left out: {error}")
        self._left_out.log_each(errors)
        self._workers = after
        for pool_id, worker in before.items():
            if after.get(pool_id) is not worker:
                worker.stopping = True
                worker.wake.set()

    def _worker_for(self, pool: Pool, worker: _Worker | None) -> _Worker:
        if worker and _group_of(worker.group.pool) == _group_of(pool):
            if worker.group.pool.spec.account != pool.spec.account and pool.backend.type != "simulated":
                worker.group.backend = self._make_backend(pool)
            worker.group.pool = pool
            return worker
        worker = _Worker(NodeGroup(pool, self._make_backend(pool), clock=self.now))
        if self._clock is None:
            worker.start()
        return worker

    def wait_for_first_reads(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for worker in self._workers.values():
            worker.tried.wait(max(0.0, deadline - time.monotonic()))

    def stop(self, seconds: float = 0.0) -> None:
        """Stops every thread, after giving the accepted operations this long to go through."""
        deadline = time.monotonic() + seconds
        for worker in self._workers.values():
            for operation in worker.group.operations():
                if not operation.finished.wait(max(0.0, deadline - time.monotonic())):
                    log.warning("pool %s: stopping before a size change went through", worker.group.pool.id)
                    break
        self.set_pools([])

    def read_soon(self) -> None:
        """Has each sound pool read its back end, unless it has just done so."""
        for worker in self._workers.values():
            if time.monotonic() - worker.stepped_at > _FRESH_SECONDS and not worker.group.troubled:
                worker.wake.set()

    def pools(self) -> list[NodeGroup]:
        return [worker.group for worker in self._workers.values()]

    def pool(self, pool_id: str) -> NodeGroup:
        if worker := self._workers.get(pool_id):
            return worker.group
        raise NotFoundError("there is no such pool")

    def states(self) -> dict[str, PoolState]:
        """Returns the state of each pool whose back end has answered at least once."""
        return {state.pool.id: state for group in self.pools() if (state := group.state())}

    def carry_out(self, pool_id: str, operations: list[Operation], deadline: float = math.inf) -> None:
        """Starts the operations, and waits a moment so that a prompt refusal to delete reaches the caller."""
        if worker := self._workers.get(pool_id):
            worker.wake.set()
        # The caller must hear in time that its change was accepted.
        until = time.monotonic() + (
            0 if self._clock else min(_WRITE_WAIT_SECONDS, (deadline - self.now()) / 2)
        )
        for operation in operations:
            operation.finished.wait(max(0.0, until - time.monotonic()))
            if operation.error and operation.instance_id:
                raise operation.error


def _group_of(pool: Pool) -> object:
    account = pool.spec.account
    return pool.backend, account.cloud, account.region, account.zone
