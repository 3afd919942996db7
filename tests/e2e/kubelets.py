"""Plays the kubelet and the device plugin or DRA driver of each of the cloud's machines."""

import json
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from autoscaler_adapter.errors import ConflictError, NotFoundError, TransientError
from autoscaler_adapter.quantity import parse_amount
from tests.e2e.shapes import DISK_ZONE_LABEL, GPU, POOL_LABEL, REGION, SHAPES, ZONE_LABEL
from tests.support.control_plane import NOW
from tests.support.documents import node_document
from tests.support.dra import resource_slice

NODES = "/api/v1/nodes"
PODS = "/api/v1/namespaces/default/pods"
SLICES = "/apis/resource.k8s.io/v1/resourceslices"
RUNS_FOR = "example.com/seconds"
"""The annotation of a pod that succeeds after so long."""
_HAMI_REGISTER = "hami.io/node-nvidia-register"
_RETRY_SECONDS = 3


def is_running(pod):
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


def is_waiting(pod):
    return pod["status"]["phase"] == "Pending" and "deletionTimestamp" not in pod["metadata"]


def app_of(pod):
    return pod["metadata"]["labels"]["app"]


class Kubelets:
    def __init__(self, client, cloud, sharing, own_sharing=()):
        self.boot_seconds = 0
        self.plugin_seconds = 0
        self.stop_seconds = 0
        """How long a deleted pod holds its room."""
        self.node_age = timedelta(hours=1)
        """How long a node that joins now claims to have been ready."""
        self.startup_taints = []
        """A node that joins now has these until its device plugin starts."""
        self.never_register = set()
        """Pools whose machines never become nodes."""
        self.broken_plugins = 0
        """How many of the next GPU nodes never show their cards."""
        self.working = set()
        """Nodes that show all they have."""
        self.pods = []
        self.evicted = {}
        """The uid of each pod that was evicted or preempted, and its name."""
        self.harm = []
        """Pods that a kubelet failed, or whose machine was removed under them."""
        self.error = None
        self._client, self._cloud, self._sharing = client, cloud, sharing
        self._own_sharing = dict(own_sharing)
        self._launched_at, self._joined_at, self._broken = {}, {}, set()
        self._retried_at, self._state_since = 0.0, {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self):
        self._stopping.set()
        self._thread.join()

    def kill_cards(self, name, *indexes):
        """As after an Xid error: their slots stay in the node's capacity, and leave its allocatable."""
        node, cards = self._client.get(f"{NODES}/{name}"), SHAPES[self._cloud.machines[name]].cards
        left = int(node["status"]["capacity"][GPU]) // cards * (cards - len(indexes))
        self._client.patch(f"{NODES}/{name}/status", {"status": {"allocatable": {GPU: str(left)}}})
        if listed := node["metadata"].get("annotations", {}).get(_HAMI_REGISTER):
            entries = [each | {"health": each["index"] not in indexes} for each in json.loads(listed)]
            self._annotate(f"{NODES}/{name}", _HAMI_REGISTER, json.dumps(entries))

    def _run(self):
        while not self._stopping.wait(0.5):
            try:
                self._tend_machines()
                self._tend_pods()
            except (TransientError, NotFoundError):
                continue
            except Exception as error:
                self.error = error

    def _tend_machines(self):
        machines, now = self._cloud.machines, time.monotonic()
        for name, pool in machines.items():
            booted = now - self._launched_at.setdefault(name, now) >= self.boot_seconds
            if booted and name not in self._joined_at and pool not in self.never_register:
                self._join(name, pool)
                self._joined_at[name] = now
            due = name in self._joined_at and now - self._joined_at[name] >= self.plugin_seconds
            if due and name not in self.working | self._broken:
                self._start_plugin(name, SHAPES[pool], self._own_sharing.get(pool, self._sharing))
        for name in self._joined_at.keys() - machines.keys():
            with suppress(NotFoundError):
                self._client.delete(f"{NODES}/{name}")
            with suppress(NotFoundError):
                self._client.delete(f"{SLICES}/{name}")
            del self._joined_at[name]
            self.working = self.working - {name}

    def _join(self, name, pool):
        zone = SHAPES[pool].zone
        labels = {
            POOL_LABEL: pool,
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            "node.kubernetes.io/instance-type": SHAPES[pool].instance_type,
            "topology.kubernetes.io/region": REGION,
            ZONE_LABEL: zone,
            DISK_ZONE_LABEL: zone,
        }
        resources = SHAPES[pool].host_resources()
        node = node_document(name, resources, {"labels": labels}, providerID=f"aws:///{zone}/{name}")
        node["spec"]["taints"] = self.startup_taints
        since = (datetime.now(UTC) - self.node_age).isoformat(timespec="seconds")
        node["status"]["conditions"][0] |= {"lastTransitionTime": since, "lastHeartbeatTime": since}
        with suppress(ConflictError):
            self._client.create(NODES, node)

    def _start_plugin(self, name, shape, sharing):
        if shape.cards and self.broken_plugins:
            self.broken_plugins -= 1
            self._broken.add(name)
            return
        if shape.cards and sharing["mode"] == "dra":
            with suppress(ConflictError):
                self._client.create(SLICES, resource_slice(name, shape.dra_devices(name, sharing)))
        elif shape.cards:
            devices = shape.plugin_resources(sharing)
            self._client.patch(
                f"{NODES}/{name}/status", {"status": {"capacity": devices, "allocatable": devices}}
            )
            if sharing["mode"] == "hami":
                self._annotate(f"{NODES}/{name}", _HAMI_REGISTER, shape.hami_registration(name))
        if self.startup_taints:
            self._client.patch(f"{NODES}/{name}", {"spec": {"taints": None}})
        self.working = self.working | {name}

    def _tend_pods(self):
        self.pods = pods = self._client.list(PODS)
        retry = time.monotonic() - self._retried_at > _RETRY_SECONDS
        if retry:
            self._retried_at = time.monotonic()
        for pod in pods:
            name, node = pod["metadata"]["name"], pod["spec"].get("nodeName")
            with suppress(NotFoundError):
                if "deletionTimestamp" in pod["metadata"]:
                    self._stop(pod)
                elif node and node not in self._joined_at:
                    if is_running(pod):
                        self.harm.append(f"{node} was removed under {name}")
                    self._client.delete(f"{PODS}/{name}", NOW)
                elif node and is_waiting(pod):
                    self._admit(pod, [p for p in pods if is_running(p) and p["spec"]["nodeName"] == node])
                elif is_running(pod) and (seconds := pod["metadata"].get("annotations", {}).get(RUNS_FOR)):
                    if self._seconds_in(pod, "running") >= float(seconds):
                        self._set_phase(pod, "Succeeded")
                elif retry and is_waiting(pod):
                    # kube-scheduler would leave a pod that an extender refused for five minutes.
                    self._annotate(f"{PODS}/{name}", "example.com/retry", str(time.time()))

    def _seconds_in(self, pod, state):
        now = time.monotonic()
        return now - self._state_since.setdefault((pod["metadata"]["uid"], state), now)

    def _stop(self, pod):
        name = pod["metadata"]["name"]
        if any(c["type"] == "DisruptionTarget" for c in pod["status"].get("conditions", ())):
            self.evicted[pod["metadata"]["uid"]] = name
        if self._seconds_in(pod, "stopping") >= self.stop_seconds:
            if pod["metadata"].get("finalizers") and pod["status"]["phase"] != "Succeeded":
                # A Job lets go of its pod, and makes the next, only once it has ended.
                self._set_phase(pod, "Failed")
            self._client.delete(f"{PODS}/{name}", NOW)

    def _set_phase(self, pod, phase):
        pod["status"]["phase"] = phase
        ready = {"type": "Ready", "status": str(phase == "Running")}
        conditions = [*(c for c in pod["status"].get("conditions", ()) if c["type"] != "Ready"), ready]
        self._client.patch(
            f"{PODS}/{pod['metadata']['name']}/status", {"status": {"phase": phase, "conditions": conditions}}
        )

    def _admit(self, pod, neighbours):
        """As the kubelet does: a resource that the node shows is enforced, and one that it lacks is not."""
        name, node = pod["metadata"]["name"], pod["spec"]["nodeName"]
        allocatable = self._client.get(f"{NODES}/{node}")["status"]["allocatable"]
        asked = sum(map(_requests, neighbours), _requests(pod))
        short = [
            resource
            for resource in _requests(pod).keys() & allocatable.keys()
            if asked[resource] > parse_amount(resource, allocatable[resource])
        ]
        if short:
            self.harm.append(f"{node} failed {name} with OutOf{short[0]}")
        self._annotate(f"{NODES}/{node}", "hami.io/mutex.lock", None)
        self._set_phase(pod, "Failed" if short else "Running")

    def _annotate(self, path, key, value):
        self._client.patch(path, {"metadata": {"annotations": {key: value}}})


def _requests(pod):
    total = Counter()
    for container in pod["spec"]["containers"]:
        for resource, quantity in container["resources"].get("requests", {}).items():
            total[resource] += parse_amount(resource, quantity)
    return total
