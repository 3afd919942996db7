"""Azure's scale sets in memory, with the methods of `Api`, and with Azure's rate limits."""

import itertools
import threading
from dataclasses import dataclass, field

from adapter_providers.azure.api import SetRef
from autoscaler_adapter.errors import ConflictError, NotFoundError, TransientError

SUBSCRIPTION = "0b1f6471-1bf0-4dda-aec3-111122223333"
GROUP = "MC_Prod_westeurope"
# Refill a minute, and bucket. Kept apart from the product's table, so that a slip there shows.
_LIMITS = {"get": (12, 36), "update": (4, 12), "operation": (15, 45), "sets": (360, 1080), "vms": (300, 900)}


def ref(name):
    return SetRef(GROUP.lower(), name)


def _prefix(group):
    return f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{group}/providers/Microsoft.Compute"


@dataclass
class Machine:
    state: str = "Creating"
    power: str = ""
    error: str = ""
    properties: dict = field(default_factory=dict)


@dataclass
class ScaleSet:
    name: str
    flexible: bool
    size: str
    fields: dict
    properties: dict
    capacity: int = 0
    version: int = 0
    state: str = "Succeeded"
    machines: dict = field(default_factory=dict)
    growth: dict | None = None

    def staying(self):
        return [key for key, each in self.machines.items() if each.state != "Deleting"]

    def path(self, key):
        inside = "" if self.flexible else f"/virtualMachineScaleSets/{self.name}"
        return f"{inside}/virtualMachines/{key}"

    def provider_id(self, key):
        return f"azure://{_prefix('mc_prod_westeurope')}{self.path(key)}"


class FakeAzure:
    """What Azure may do in either of two ways is a switch."""

    lowers_capacity_late = False
    """A deleted machine counts in the capacity until it is gone."""
    lists_machines_late = False
    """A new machine is listed only once it is made, so one that cannot be made never is."""
    stock_out = ("ZonalAllocationFailed", "We do not have sufficient capacity in this zone.")

    def __init__(self, clock):
        self.lock = threading.RLock()
        self.sets = {}
        self.throttled = []
        self._clock = clock
        self._buckets = {}
        self._operations = {}
        self._numbers = itertools.count()

    def add(self, name, capacity=0, *, flexible=False, size="Standard_NC4as_T4_v3", properties=(), **fields):
        group = self.sets[name] = ScaleSet(name, flexible, size, fields, dict(properties), capacity)
        self.settle(name)
        return group

    def settle(self, name, sold_out=False):
        with self.lock:
            group = self.sets[name]
            group.capacity = self.target(name)
            staying = group.staying()
            group.machines = {
                key: group.machines[key] for key in staying[max(0, len(staying) - group.capacity) :]
            }
            if not (sold_out and self.lists_machines_late):
                self._launch(group)
            failed = len(group.machines) < group.capacity
            for machine in group.machines.values():
                if machine.state == "Creating" and sold_out:
                    machine.state, machine.error, failed = "Failed", self.stock_out[0], True
                elif machine.state == "Creating":
                    machine.state, machine.power = "Succeeded", "running"
            group.state = "Failed" if failed else "Succeeded"
            if group.growth:
                error = (
                    {"error": dict(zip(("code", "message"), self.stock_out, strict=True))} if failed else {}
                )
                group.growth.update(status=group.state, **error)
                group.growth = None

    def target(self, name):
        with self.lock:
            group = self.sets[name]
            going = len(group.machines) - len(group.staying())
            return group.capacity - (going if self.lowers_capacity_late else 0)

    def scale_sets(self, resource_group):
        self._count("sets")
        if resource_group.lower() != GROUP.lower():
            raise NotFoundError("ResourceGroupNotFound")
        return [self._described(each) for each in self.sets.values()]

    def scale_set(self, ref):
        self._count("get", ref.name)
        return self._described(self._find(ref))

    def uniform_members(self, ref):
        self._count("vms")
        group = self._find(ref)
        assert not group.flexible
        return self._members(group)

    def flexible_members(self, ref, set_id):
        self._count("vms")
        return self._members(self._find(ref)) if set_id == self._described(self._find(ref))["id"] else []

    def resize(self, ref, size, etag):
        self._count("update", ref.name)
        group = self._find(ref)
        if etag and etag != f'"{group.version}"':
            raise ConflictError("PreconditionFailed")
        self._begin_write(group)
        group.capacity = size
        if not self.lists_machines_late:
            self._launch(group)
        path = f"/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Compute/locations/westeurope/operations"
        key = str(next(self._numbers))
        group.growth = self._operations[key] = {"status": "InProgress"}
        return f"https://arm.invalid{path}/{key}?api-version=2026-04-01"

    def delete_member(self, ref, member):
        group = self._find(ref)
        if member not in group.machines:
            raise NotFoundError("NotFound")
        if member in group.staying():
            self._begin_write(group)
            group.machines[member].state = "Deleting"
            group.capacity -= not self.lowers_capacity_late

    def operation(self, url):
        self._count("operation", key := url.partition("?")[0].rpartition("/")[2])
        return dict(self._operations[key])

    def _begin_write(self, group):
        if group.growth:
            group.growth.update(status="Canceled", error={"code": "OperationPreempted", "message": "later"})
        group.growth, group.state, group.version = None, "Updating", group.version + 1

    def _launch(self, group):
        for _ in range(self.target(group.name) - len(group.staying())):
            number = next(self._numbers)
            group.machines[f"{group.name}_{number:08X}" if group.flexible else str(number)] = Machine()

    def _find(self, ref):
        for name, group in self.sets.items():
            if (ref.resource_group.lower(), ref.name.lower()) == (GROUP.lower(), name.lower()):
                return group
        raise NotFoundError("ResourceNotFound")

    def _count(self, kind, name=""):
        (refill, size), now = _LIMITS[kind], self._clock()
        tokens, then = self._buckets.get((kind, name), (size, now))
        tokens = min(size, tokens + (now - then) * refill / 60)
        if tokens < 0.999:
            self.throttled.append(kind)
            raise TransientError("TooManyRequests", retry_after=60)
        self._buckets[kind, name] = (tokens - 1, now)

    def _described(self, group):
        return {
            "id": f"{_prefix(GROUP)}/virtualMachineScaleSets/{group.name}",
            "name": group.name,
            "location": "westeurope",
            "etag": f'"{group.version}"',
            "sku": {"name": group.size, "tier": "Standard", "capacity": group.capacity},
            "properties": {
                "provisioningState": group.state,
                "orchestrationMode": "Flexible" if group.flexible else "Uniform",
                "virtualMachineProfile": {"storageProfile": {"osDisk": {"diskSizeGB": 128}}},
                **group.properties,
            },
            **group.fields,
        }

    def _members(self, group):
        members = []
        for key, each in group.machines.items():
            code = f"ProvisioningState/{each.state.lower()}/{each.error}".rstrip("/")
            statuses = [{"code": code, "message": self.stock_out[1] if each.error else ""}]
            statuses += [{"code": f"PowerState/{each.power}"}] if each.power else []
            # A Flexible set's listing may give the state in the instance view alone.
            state = {} if group.flexible else {"provisioningState": each.state}
            properties = {"instanceView": {"statuses": statuses}, **state, **each.properties}
            # Azure does not keep to one case for a resource group.
            members.append(
                {"id": _prefix(GROUP.upper()) + group.path(key), "name": key, "properties": properties}
            )
        return members
