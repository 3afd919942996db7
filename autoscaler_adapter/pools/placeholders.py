"""Stand-ins for the units of a target that have no machine yet."""

import itertools
import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass

from autoscaler_adapter.model.group import Instance, InstanceState, LaunchFailure


@dataclass(slots=True)
class _Placeholder:
    id: str
    since: float
    ordered: bool
    """The autoscaler asked for it. The others fill gaps that the back end reports."""
    failure: LaunchFailure | None = None


class Placeholders:
    """Oldest first. An id is never used twice, as the autoscaler backs off only for an id that is new."""

    def __init__(self, pool_id: str) -> None:
        self._prefix = f"placeholder://{pool_id}/"
        self._run = secrets.token_hex(3)
        self._numbers = itertools.count(1)
        self._all: list[_Placeholder] = []

    def __len__(self) -> int:
        return len(self._all)

    def ever_held(self, instance_id: str) -> bool:
        return instance_id.startswith(self._prefix)

    def instances(self) -> list[Instance]:
        return [Instance(each.id, InstanceState.CREATING, each.failure) for each in self._all]

    def ordered(self) -> int:
        return sum(each.ordered for each in self._all)

    def failed(self) -> int:
        return sum(each.failure is not None for each in self._all)

    def resize(self, count: int, now: float, *, ordered: bool = False) -> None:
        """A machine that arrives takes the place of the oldest that has not failed."""
        if (surplus := len(self._all) - count) > 0:
            by_turn = sorted(self._all, key=lambda each: (each.failure is not None, not each.ordered))
            self.remove({each.id for each in by_turn[:surplus]})
        while len(self._all) < count:
            self._all.append(_Placeholder(f"{self._prefix}{self._run}-{next(self._numbers)}", now, ordered))

    def remove(self, ids: Collection[str]) -> None:
        self._all = [each for each in self._all if each.id not in ids]

    def remove_failed(self, at_most: int) -> None:
        self.remove({*itertools.islice((each.id for each in self._all if each.failure), at_most)})

    def fail_newest(self, count: int, failure: LaunchFailure) -> bool:
        """Whether any had not failed before."""
        newest = {each.id for each in self._all[max(0, len(self._all) - count) :]}
        return self._fail(lambda each: each.id in newest, failure)

    def fail_older_than(self, time: float, failure: LaunchFailure) -> bool:
        return self._fail(lambda each: each.since < time, failure)

    def _fail(self, chosen: Callable[[_Placeholder], bool], failure: LaunchFailure) -> bool:
        fresh = [each for each in self._all if each.failure is None and chosen(each)]
        for each in fresh:
            each.failure = failure
        return bool(fresh)
