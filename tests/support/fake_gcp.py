"""A GCP project in memory, whose state is the REST API's JSON. `gcp_server` puts it behind HTTP."""

import itertools
import threading

from adapter_providers.gcp.api import GroupRef, last_segment
from autoscaler_adapter.errors import NotFoundError

PROJECT, REGION = "demo-project", "europe-west4"
ZONES = (f"{REGION}-a", f"{REGION}-b")
BASE = f"https://www.googleapis.com/compute/v1/projects/{PROJECT}"
SOLD_OUT = {"code": "ZONE_RESOURCE_POOL_EXHAUSTED", "message": "The zone does not have enough resources."}


def zonal(name, zone=ZONES[0]):
    return GroupRef(name, zone=zone)


def regional(name):
    return GroupRef(name, region=REGION)


def provider_id(member):
    return f"gce://{PROJECT}/{member['instance'].split('/')[-3]}/{member['name']}"


def failed_attempt(*errors):
    return {"errors": {"errors": list(errors)}}


class FakeCompute:
    """Has the methods of the adapter's `Api`. An operation takes effect when it is done."""

    project = PROJECT

    def __init__(self):
        self.managers, self.machines, self.templates, self.machine_types = {}, {}, {}, {}
        self.operations = {}
        """By request id."""
        self.waits_until_done = 1
        self.next_operation_error = None
        self.lock = threading.RLock()
        self._running = {}
        self._numbers = itertools.count(1)

    def add_template(self, name, machine_type="n1-standard-4", place="global", **properties):
        url = f"{BASE}/{place}/instanceTemplates/{name}"
        self.templates[url] = {"name": name, "properties": {"machineType": machine_type} | properties}
        return url

    def add_group(self, ref, size=0, template=None, **fields):
        group = {
            "name": ref.name,
            "targetSize": 0,
            "instanceTemplate": template or self.add_template(ref.name),
        }
        if ref.zone:
            group["zone"] = f"{BASE}/zones/{ref.zone}"
        else:
            group["region"] = f"{BASE}/regions/{ref.region}"
            group["distributionPolicy"] = {"zones": [{"zone": f"{BASE}/zones/{zone}"} for zone in ZONES]}
            group["updatePolicy"] = {"instanceRedistributionType": "NONE"}
        self.managers[ref], self.machines[ref] = group | fields, []
        self._resize(ref, size)
        self.settle(ref)

    def a_member(self, ref, action="CREATING", **fields):
        number = next(self._numbers)
        name, zone = f"{ref.name}-{number:04}", ref.zone or ZONES[number % len(ZONES)]
        return {
            "name": name,
            "instance": f"{BASE}/zones/{zone}/instances/{name}",
            "currentAction": action,
        } | fields

    def staying(self, ref):
        return [each for each in self.machines[ref] if each["currentAction"] != "DELETING"]

    def settle(self, ref, sold_out=False):
        with self.lock:
            for name in list(self._running):
                self._finish(name)
            self.machines[ref] = self.staying(ref)
            for member in self.machines[ref]:
                if member["currentAction"] == "CREATING" and sold_out:
                    member["lastAttempt"] = failed_attempt(SOLD_OUT)
                elif member["currentAction"] == "CREATING":
                    member.update(currentAction="NONE", instanceStatus="RUNNING", lastAttempt={})

    def group(self, ref):
        stable = all(each["currentAction"] == "NONE" for each in _find(self.machines, ref))
        return self.managers[ref] | {"status": {"isStable": stable}}

    def members(self, ref):
        return [dict(each) for each in _find(self.machines, ref)]

    def groups(self, name_prefix):
        return [self.group(ref) for ref in self.managers if ref.name.startswith(name_prefix)]

    def template(self, url):
        return _find(self.templates, url)

    def machine_type(self, zone, name):
        return _find(self.machine_types, name)

    def resize(self, ref, size, request_id):
        return self._begin(request_id, lambda: self._resize(ref, size))

    def delete_member(self, ref, url, request_id):
        def delete():
            for member in self.staying(ref):
                if member["name"] == last_segment(url):
                    member["currentAction"] = "DELETING"
                    self.managers[ref]["targetSize"] -= 1

        return self._begin(request_id, delete)

    def wait(self, ref, operation):
        if operation in self._running:
            self._running[operation]["waits"] += 1
            if self._running[operation]["waits"] >= self.waits_until_done:
                self._finish(operation)
        return dict(_find(self.operations, operation.removeprefix("operation-")))

    def _begin(self, request_id, effect):
        if request_id not in self.operations:
            name = f"operation-{request_id}"
            self.operations[request_id] = {"name": name, "status": "RUNNING"}
            self._running[name] = {"effect": effect, "waits": 0, "error": self.next_operation_error}
            self.next_operation_error = None
        return dict(self.operations[request_id])

    def _finish(self, name):
        # A group's operations take effect in the order in which they came.
        while name in self._running:
            first = next(iter(self._running))
            running, operation = self._running.pop(first), self.operations[first.removeprefix("operation-")]
            operation.update(running["error"] or {}, status="DONE")
            if not running["error"]:
                running["effect"]()

    def _resize(self, ref, size):
        staying = self.staying(ref)
        self.managers[ref]["targetSize"] = size
        self.machines[ref] += [self.a_member(ref) for _ in range(size - len(staying))]
        for victim in staying[: max(0, len(staying) - size)]:
            victim["currentAction"] = "DELETING"


def _find(things, key):
    if key not in things:
        raise NotFoundError(f"{key} was not found")
    return things[key]
