"""A back end that does what a test tells it to, and a clock that moves when told."""

from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.model.group import GroupState, Instance
from autoscaler_adapter.ports import Backend


class Clock:
    def __init__(self, now=1_000_000.0):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


class ScriptedBackend(Backend):
    """Machines come only on `launch`."""

    def __init__(self, *machines):
        self.machines = list(machines)
        self.target = len(machines)
        self.writes = []
        self.write_error = self.read_error = self.failure = self.frozen = None
        self.bounds = (None, None)

    def launch(self, *machines):
        self.machines += machines

    def freeze(self):
        """Reads show this moment until `frozen` is None again."""
        self.frozen = self.read()

    def read(self):
        if self.read_error:
            raise self.read_error
        machines = tuple(each if isinstance(each, Instance) else Instance(each) for each in self.machines)
        return self.frozen or GroupState(self.target, machines, self.failure, *self.bounds)

    def set_target(self, size):
        if self.write_error:
            raise self.write_error
        if size < len(self.machines):
            raise RefusedError("that would remove a machine")
        self.writes.append(size)
        self.target = size

    def delete(self, instance_id):
        if self.write_error:
            raise self.write_error
        self.writes.append(instance_id)
        staying = [each for each in self.machines if getattr(each, "id", each) != instance_id]
        self.target -= len(self.machines) - len(staying)
        self.machines = staying
