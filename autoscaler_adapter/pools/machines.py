"""A pool's machines: what the back end last listed, and what the adapter knows besides."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from autoscaler_adapter.model.group import Instance, InstanceState, LaunchFailure

NOT_REGISTERED = LaunchFailure("NotRegistered", "no node registered within the provision time")
_REMEMBER_GONE_SECONDS = 3600.0


class Machines:
    def __init__(self) -> None:
        self._listed: dict[str, Instance] = {}
        self._deleting_until: dict[str, float] = {}
        self._gone_at: dict[str, float] = {}
        self._registered: set[str] = set()
        self._without_node_since: dict[str, float] = {}
        self._overdue: set[str] = set()
        self.lost = 0
        """Machines whose node was there and is gone. They are neither room nor on their way."""

    def update(self, instances: Iterable[Instance], now: float) -> None:
        listed = {instance.id: instance for instance in instances}
        self._gone_at = {key: at for key, at in self._gone_at.items() if now - at < _REMEMBER_GONE_SECONDS}
        self._gone_at.update(dict.fromkeys(self._listed.keys() - listed.keys(), now))
        self._deleting_until = {key: until for key, until in self._deleting_until.items() if now < until}
        self._registered &= listed.keys()
        self._listed = listed

    def instances(self) -> list[Instance]:
        return [self._as_reported(instance) for instance in self._listed.values()]

    def staying(self) -> dict[str, Instance]:
        return {each.id: each for each in self.instances() if each.state is not InstanceState.DELETING}

    def listed(self, instance_id: str) -> Instance:
        return self._listed[instance_id]

    def ever_held(self, instance_id: str) -> bool:
        return instance_id in self._listed or instance_id in self._gone_at

    def is_gone(self, instance_id: str) -> bool:
        """Or going, by the back end's own word."""
        return instance_id not in self._listed or self._listed[instance_id].state is InstanceState.DELETING

    def has_registered(self, instance_id: str) -> bool:
        return instance_id in self._registered

    def mark_deleting(self, instance_id: str, until: float = math.inf) -> None:
        """Until then, a read that still shows the machine running is taken to lag."""
        self._deleting_until[instance_id] = until

    def unmark_deleting(self, instance_id: str) -> None:
        self._deleting_until.pop(instance_id, None)

    def note_nodes(self, has_node: Callable[[Instance], bool | None], now: float, patience: float) -> None:
        """A launch is overdue only after an unbroken run of sure "no"s, and never once it had a node."""
        answers = {key: has_node(instance) for key, instance in self.staying().items()}
        self._registered.update(key for key, answer in answers.items() if answer)
        without = {key for key, answer in answers.items() if answer is False}
        self.lost = len(without & self._registered)
        self._without_node_since = {
            key: self._without_node_since.get(key, now) for key in without - self._registered
        }
        self._overdue = {key for key, since in self._without_node_since.items() if now - since > patience}

    def _as_reported(self, instance: Instance) -> Instance:
        if instance.state is InstanceState.DELETING:
            return instance
        if instance.id in self._deleting_until:
            return replace(instance, state=InstanceState.DELETING, failure=None)
        if instance.id in self._overdue:
            return replace(instance, state=InstanceState.CREATING, failure=instance.failure or NOT_REGISTERED)
        if instance.failure and instance.id in self._registered:
            # The autoscaler would delete it without a drain, and it may be running pods.
            return replace(instance, failure=None)
        return instance
