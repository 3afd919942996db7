"""Plays the provisioner of a zonal disk driver. Kubernetes' own controller binds what it makes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from autoscaler_adapter.errors import ConflictError, NotFoundError, TransientError
from tests.e2e.kubelets import NODES
from tests.e2e.shapes import DISK_ZONE_LABEL

CONTROLLERS = ("persistentvolume-binder", "ephemeral-volume", "statefulset")
_DRIVER, _CLASS, _SIZE = "ebs.csi.aws.com", "disk", {"storage": "10Gi"}
_CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"
_VOLUMES = "/api/v1/persistentvolumes"
_REVISIONS = "/apis/apps/v1/namespaces/default/controllerrevisions"


def claim_spec(mode="ReadWriteOnce"):
    return {"storageClassName": _CLASS, "accessModes": [mode], "resources": {"requests": _SIZE}}


def mounting(claim):
    """A pod's `volumes`."""
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


class Disks:
    def __init__(self, plane):
        self._plane, self._client = plane, plane.client
        self._stopping = threading.Event()
        self._executor = ThreadPoolExecutor(1)
        self._provisioner = self._executor.submit(self._provision)

    def add_class(self, *zones):
        """The one class, which waits for a claim's first consumer. With no `zones` it allows all."""
        allowed = [{"matchLabelExpressions": [{"key": DISK_ZONE_LABEL, "values": zones}]}]
        self._plane.create(
            {
                "apiVersion": "storage.k8s.io/v1",
                "kind": "StorageClass",
                "metadata": {"name": _CLASS},
                "provisioner": _DRIVER,
                "volumeBindingMode": "WaitForFirstConsumer",
                "allowedTopologies": allowed if zones else [],
            }
        )

    def add_claim(self, name, zone=None, mode="ReadWriteOnce"):
        """With a `zone`, it has a disk there already."""
        claim = self._client.create(_CLAIMS, {"metadata": {"name": name}, "spec": claim_spec(mode)})
        if zone:
            self._add_volume(claim, zone)

    def are_bound(self):
        return all(claim["status"]["phase"] == "Bound" for claim in self._client.list(_CLAIMS))

    def check_alive(self):
        if self._provisioner.done():
            self._provisioner.result()

    def close(self):
        self._stopping.set()
        self._executor.shutdown()
        for collection in (_CLAIMS, _VOLUMES, _REVISIONS):
            for each in self._client.list(collection):
                self._client.patch(
                    f"{collection}/{each['metadata']['name']}", {"metadata": {"finalizers": None}}
                )
            self._client.delete(collection)

    def _provision(self):
        while not self._stopping.wait(0.5):
            with suppress(TransientError, NotFoundError):
                for claim in self._client.list(_CLAIMS):
                    node = claim["metadata"].get("annotations", {}).get("volume.kubernetes.io/selected-node")
                    if node and "volumeName" not in claim["spec"]:
                        labels = self._client.get(f"{NODES}/{node}")["metadata"]["labels"]
                        self._add_volume(claim, labels[DISK_ZONE_LABEL])

    def _add_volume(self, claim, zone):
        reference = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
        name = f"pvc-{reference['uid']}"
        in_zone = {"matchExpressions": [{"key": DISK_ZONE_LABEL, "operator": "In", "values": [zone]}]}
        spec = {
            "storageClassName": _CLASS,
            "capacity": _SIZE,
            "accessModes": claim["spec"]["accessModes"],
            "claimRef": reference,
            "csi": {"driver": _DRIVER, "volumeHandle": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}},
        }
        with suppress(ConflictError):
            self._client.create(_VOLUMES, {"metadata": {"name": name}, "spec": spec})
