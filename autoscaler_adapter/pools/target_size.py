"""The adapter's own record of one pool's size. NodeGroup brings the I/O, the clock and the lock.

The target changes when a request is accepted. Operations then reach the back end in order. The back end's
figure replaces ours only once none is waiting and a lagging read can no longer explain the difference.
"""

import math
import threading
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from autoscaler_adapter.errors import AdapterError, NotFoundError, OutOfCapacityError, RefusedError
from autoscaler_adapter.model.group import GroupState, Instance, InstanceState, LaunchFailure
from autoscaler_adapter.pools.instances import Machines, Placeholders
from autoscaler_adapter.pools.state import DeletionCheck, StillInUseError


@dataclass(slots=True, eq=False)
class Operation:
    """The removal of one machine or, with no `instance_id`, a resize.

    A resize carries no size: that is read off the target when its turn comes, so it is never out of date.
    """

    give_up_at: float
    instance_id: str | None = None
    deletion_check: DeletionCheck | None = None
    uncertain_until: float = -math.inf
    """An earlier try may have gone through, and until then reads may not show it."""
    error: AdapterError | None = None
    finished: threading.Event = field(default_factory=threading.Event)


LAG_SECONDS = 30.0
"""How long after a write reads may still go back and forth."""
UNSEEN_LAG_SECONDS = 90.0
"""The same, while no read has shown the write at all."""
HOLD_DELETE_SECONDS = 900.0
SHOW_FAILURE_SECONDS = 300.0
"""How long a launch that the back end has dropped stays listed, for the autoscaler to see it fail."""

_FELL_BACK = LaunchFailure("TargetReset", "the back end lowered its target before the machines came")
_NO_MACHINE = LaunchFailure("NoMachine", "no machine came within the provision time")


class TargetSize:
    """A pool's target, its machines and placeholders, and the operations that its back end still owes."""

    def __init__(self, pool_id: str, first: GroupState, now: float) -> None:
        self.target = first.target
        self.machines = Machines()
        self.placeholders = Placeholders(pool_id)
        self.operations: deque[Operation] = deque()
        self._backend_target = first.target
        self._written_at = self._grown_at = -math.inf
        self._write_seen = True
        self._short_since: float | None = None
        self._reported_failed: set[str] = set()
        self.record_read(first, now)

    def instances(self) -> list[Instance]:
        return self.machines.instances() + self.placeholders.instances()

    def increase(self, delta: int, now: float, hold_seconds: float) -> Operation:
        self.target += delta
        # The new size covers the units that failed, so they get another try.
        self.placeholders.remove_failed(self.target)
        self._short_since = None
        self._fill_gap(now, ordered=True)
        return self._queue(Operation(now + hold_seconds))

    def decrease(self, count: int, min_size: int, now: float) -> list[Operation]:
        """Gives up placeholders only: the failed first, then the newest, as far as `min_size` allows."""
        newest_first = self.placeholders.instances()[::-1]
        failed = [each.id for each in newest_first if each.failure]
        sound = [each.id for each in newest_first if not each.failure]
        chosen = (failed + sound[: max(0, self.target - len(failed) - min_size)])[:count]
        return self._drop_placeholders(chosen, now)

    def delete(self, ids: Collection[str], min_size: int, now: float) -> list[Operation]:
        """Queues the removal of all these or none. What is gone or going already does not count again."""
        for key in ids:
            if not self.machines.ever_held(key) and not self.placeholders.ever_held(key):
                raise NotFoundError(f"{key} is not one of its machines")
        staying = self.machines.staying()
        standing_in = {each.id: each for each in self.placeholders.instances()}
        members = staying | standing_in
        going = [members[key] for key in dict.fromkeys(ids) if key in members]
        # A failed launch must be able to go even at the minimum, or it would be reported for ever.
        sound = sum(not each.failure for each in going)
        if sound and len(members) - sound < min_size:
            raise RefusedError(f"removing {sound} of {len(members)} would pass its minimum of {min_size}")
        operations = self._drop_placeholders([each.id for each in going if each.id in standing_in], now)
        for machine in going:
            if machine.id in staying:
                self.target = max(0, self.target - 1)
                self.machines.mark_deleting(machine.id)
                operations.append(self._queue(Operation(now + HOLD_DELETE_SECONDS, machine.id)))
        return operations

    def size_to_write(self, min_size: int, max_size: int) -> int:
        """Returns the size for the first operation, a resize. The removals behind it each take one off.

        What passes the maximum until they have is left to a resize further back. Failed launches may take
        the target below the minimum, which the back end keeps.
        """
        size = self.target + sum(operation.instance_id is not None for operation in self.operations)
        return min(max(size, min(min_size, self._backend_target)), max(max_size, self._backend_target))

    def should_give_up(self, error: AdapterError, now: float) -> bool:
        """Returns whether to stop trying the first operation."""
        operation = self.operations[0]
        if not isinstance(error, RefusedError):
            operation.uncertain_until = now + UNSEEN_LAG_SECONDS
            return now > operation.give_up_at
        return (
            operation.instance_id is None
            or isinstance(error, StillInUseError)
            or now > operation.uncertain_until
        )

    def may_write(self, size: int, now: float) -> bool:
        """Returns False for a shrink while reads lag behind a growth: it would cost a machine they hide."""
        return size >= self._backend_target or self._write_seen or now > self._grown_at + UNSEEN_LAG_SECONDS

    def confirm(self, size: int, now: float) -> None:
        """Records that the first operation went through."""
        operation = self.operations.popleft()
        if operation.instance_id is not None:
            self.machines.mark_deleting(operation.instance_id, until=now + UNSEEN_LAG_SECONDS)
            size = max(0, self._backend_target - 1)
        elif size > self._backend_target:
            self._grown_at = now
        self._backend_target, self._written_at, self._write_seen = size, now, False

    def abandon(self, size: int, error: AdapterError, now: float) -> LaunchFailure | None:
        """Drops the first operation. Returns the failed launch, if it was a growth."""
        operation = self.operations.popleft()
        operation.error = error
        if operation.instance_id is not None:
            self.machines.unmark_deleting(operation.instance_id)
            self.target += 1
            self._fill_gap(now)
            return None
        sold_out = isinstance(error, OutOfCapacityError)
        failure = LaunchFailure("OutOfCapacity" if sold_out else "ResizeFailed", str(error), sold_out)
        return failure if self.placeholders.fail_newest(size - self._backend_target, failure) else None

    def record_read(self, state: GroupState, now: float) -> LaunchFailure | None:
        """Returns a failed launch that this read is the first to show."""
        launching = {
            key for key, each in self.machines.staying().items() if each.state is InstanceState.CREATING
        }
        self.machines.update(state.instances, now)
        # A launch that vanishes is still owed, so that a target that falls with it reads as a failure.
        self._fill_gap(now, ordered=bool(launching - self.machines.staying().keys()))
        agrees = state.target == self._backend_target
        self._write_seen |= agrees
        if self.operations:
            return None
        if not agrees and now < self._written_at + (LAG_SECONDS if self._write_seen else UNSEEN_LAG_SECONDS):
            return None
        self._backend_target, self._write_seen = state.target, True
        failure = self._follow_backend(state.failure or _FELL_BACK, now)
        if state.failure and self.placeholders.fail_newest(len(self.placeholders), state.failure):
            failure = state.failure
        return failure

    def newly_failed(self, now: float, provision_seconds: float) -> LaunchFailure | None:
        """Returns a launch that has run out of time or failed since the last call."""
        failed = {key: each.failure for key, each in self.machines.staying().items() if each.failure}
        failure = next((why for key, why in failed.items() if key not in self._reported_failed), None)
        self._reported_failed = set(failed)
        timed_out = self.placeholders.fail_older_than(now - provision_seconds, _NO_MACHINE)
        return failure or (_NO_MACHINE if timed_out else None)

    def _follow_backend(self, why_short: LaunchFailure, now: float) -> LaunchFailure | None:
        dropped = min(self.target - self._backend_target, self.placeholders.ordered())
        if dropped <= 0:
            dropped, self._short_since = 0, None
        elif self._short_since is None:
            self._short_since = now
        elif now - self._short_since > SHOW_FAILURE_SECONDS:
            self.placeholders.remove_failed(dropped)
            dropped, self._short_since = 0, None
        self.target = self._backend_target + dropped
        self._fill_gap(now)
        return why_short if self.placeholders.fail_newest(dropped, why_short) else None

    def _drop_placeholders(self, ids: list[str], now: float) -> list[Operation]:
        if not ids:
            return []
        self.placeholders.remove(set(ids))
        self.target -= len(ids)
        return [self._queue(Operation(now + HOLD_DELETE_SECONDS))]

    def _fill_gap(self, now: float, *, ordered: bool = False) -> None:
        self.placeholders.resize(max(0, self.target - len(self.machines.staying())), now, ordered=ordered)

    def _queue(self, operation: Operation) -> Operation:
        self.operations.append(operation)
        return operation
