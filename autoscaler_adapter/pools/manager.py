"""All the pools that are served, each with a thread of its own so that a slow cloud blocks no other."""

import logging
import threading
import time
from collections.abc import Callable, Iterable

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
    def __init__(self, group: NodeGroup, on_change: Callable[[], None]) -> None:
        super().__init__(name=f"pool-{group.pool.id}", daemon=True)
        self.group = group
        self.wake = threading.Event()
        self.tried = threading.Event()
        self.stepped_at = 0.0
        self.stopping = False
        self._on_change = on_change

    def run(self) -> None:
        last, backoff = None, _BUSY_SECONDS
        while not self.stopping:
            self.wake.clear()
            self.group.step()
            self.stepped_at = time.monotonic()
            self.tried.set()
            if (state := self.group.state()) != last:
                last = state
                self._on_change()
            backoff = min(backoff * 1.5, _TROUBLED_SECONDS) if self.group.troubled else _BUSY_SECONDS
            self.wake.wait(backoff if self.group.busy or self.group.troubled else _IDLE_SECONDS)


class PoolManager:
    def __init__(self, make_backend: Callable[[Pool], Backend]) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._make_backend = make_backend
        self._workers: dict[str, _Worker] = {}
        self._unbuilt: dict[str, str] = {}

    def set_pools(self, pools: Iterable[Pool], first_pause_seconds: float = FIRST_PAUSE_SECONDS) -> None:
        """A pool keeps its record for as long as it resizes the same group."""
        before, after = self._workers, {}
        for pool in pools:
            try:
                after[pool.id] = self._worker_for(pool, before.get(pool.id))
                after[pool.id].group.pause.first_seconds = first_pause_seconds
                self._unbuilt.pop(pool.id, None)
            except AdapterError as error:
                if self._unbuilt.get(pool.id) != str(error):
                    log.error("pool %s is left out: %s", pool.id, error)
                self._unbuilt[pool.id] = str(error)
        self._workers = after
        for pool_id, worker in before.items():
            if after.get(pool_id) is not worker:
                worker.stopping = True
                worker.wake.set()
        self.on_change()

    def _worker_for(self, pool: Pool, worker: _Worker | None) -> _Worker:
        if worker and _group_of(worker.group.pool) == _group_of(pool):
            if worker.group.pool.spec.account != pool.spec.account and pool.backend.type != "simulated":
                worker.group.backend = self._make_backend(pool)
            worker.group.pool = pool
            return worker
        worker = _Worker(NodeGroup(pool, self._make_backend(pool)), lambda: self.on_change())
        worker.start()
        return worker

    def wait_for_first_reads(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for worker in self._workers.values():
            worker.tried.wait(max(0.0, deadline - time.monotonic()))

    def stop(self, seconds: float = 0.0) -> None:
        """Gives the writes that were accepted this long to go through."""
        deadline = time.monotonic() + seconds
        for worker in self._workers.values():
            for write in worker.group.waiting_writes():
                if not write.finished.wait(max(0.0, deadline - time.monotonic())):
                    log.warning("pool %s: stopping before a size change went through", worker.group.pool.id)
                    break
        self.set_pools([])

    def read_soon(self) -> None:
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
        """Without the pools whose back end has never answered."""
        return {state.pool.id: state for group in self.pools() if (state := group.state())}

    def carry_out(self, pool_id: str, writes: list[Operation]) -> None:
        """Waits a moment, so that a prompt refusal to delete reaches the caller. The rest is background."""
        if worker := self._workers.get(pool_id):
            worker.wake.set()
        self.on_change()
        deadline = time.monotonic() + _WRITE_WAIT_SECONDS
        for write in writes:
            write.finished.wait(max(0.0, deadline - time.monotonic()))
            if write.error and write.instance_id:
                raise write.error


def _group_of(pool: Pool) -> object:
    account = pool.spec.account
    return pool.backend, account.cloud, account.region, account.zone
