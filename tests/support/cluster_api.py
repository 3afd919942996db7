"""Cluster API for tests: minimal CRDs, a fake of its controllers, and an API server in memory."""

import itertools
from contextlib import contextmanager, suppress

from autoscaler_adapter.errors import ConflictError, NotFoundError
from tests.support.processes import eventually

GROUP, INFRASTRUCTURE = "cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"
DELETE = f"{GROUP}/delete-machine"
NAME_LABEL = f"{GROUP}/deployment-name"
MIN_SIZE, MAX_SIZE = (f"{GROUP}/cluster-api-autoscaler-node-group-{end}-size" for end in ("min", "max"))
REVISION = "machinedeployment.clusters.x-k8s.io/revision"
KINDS = ("Cluster", "MachineDeployment", "MachineSet", "Machine")


def crd(kind, version, group=GROUP):
    plural = f"{kind.lower()}s"
    served = {"name": version, "served": True, "storage": True}
    served["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    if kind == "MachineDeployment":
        scale = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
        served["subresources"] = {"scale": scale}
    names = {"kind": kind, "plural": plural}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [served]},
    }


def _merged(document, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(document) if isinstance(document, dict) else {}
    result |= {key: _merged(result.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in result.items() if value is not None}


class MemoryServer:
    """Answers as KubeClient does, for these few resources. A stored object is replaced, never changed."""

    def __init__(self, version="v1beta2"):
        self.version, self._collections, self._versions = version, {}, itertools.count(1)

    def _find(self, path):
        """The collection, and the name in it."""
        _, _, _, version, _, namespace, plural, *rest = path.split("/")
        collection = self._collections.setdefault((namespace, plural), {})
        if version != self.version or (rest and rest[0] not in collection):
            raise NotFoundError(path)
        return collection, rest[0] if rest else None

    def _store(self, collection, document):
        name, metadata = document["metadata"]["name"], document["metadata"]
        collection[name] = document | {"metadata": metadata | {"resourceVersion": str(next(self._versions))}}
        if metadata.get("deletionTimestamp") and not metadata.get("finalizers"):
            del collection[name]

    def get(self, path):
        if path.count("/") == 2:
            return {"versions": [{"version": self.version}]}
        collection, name = self._find(path)
        return collection[name]

    def list(self, path, params=None):
        wanted = {
            tuple(term.split("=")) for term in (params or {}).get("labelSelector", "").split(",") if term
        }
        found = self._find(path)[0].values()
        return [each for each in found if wanted <= each["metadata"].get("labels", {}).items()]

    def create(self, path, body):
        self._store(self._find(path)[0], body)

    def patch(self, path, change):
        collection, name = self._find(path)
        stored = collection[name]["metadata"]["resourceVersion"]
        if change.get("metadata", {}).get("resourceVersion", stored) != stored:
            raise ConflictError(path)
        self._store(collection, _merged(collection[name], change))

    def delete(self, path):
        self.patch(path, {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})


class Controllers:
    """Does to one namespace what Cluster API does, a step at a time, through any client."""

    def __init__(self, client, version="v1beta2", namespace="fleet"):
        self.client, self.version, self.namespace = client, version, namespace
        self.sold_out = False
        self._serials = itertools.count(1)
        self.create("Cluster", "workload", {"spec": {}})

    def path(self, plural, name=""):
        return f"/apis/{GROUP}/{self.version}/namespaces/{self.namespace}/{plural}/{name}".rstrip("/")

    def create(self, kind, name, fields):
        metadata = {"name": name, "namespace": self.namespace}
        document = {"apiVersion": f"{GROUP}/{self.version}", "kind": kind, "metadata": metadata}
        self.client.create(self.path(f"{kind.lower()}s"), _merged(document, fields))

    def change(self, plural, name, **patch):
        self.client.patch(self.path(plural, name), patch)

    def add_deployment(self, name, replicas, annotations=(), **spec):
        spec = {
            "clusterName": "workload",
            "replicas": replicas,
            "selector": {"matchLabels": {NAME_LABEL: name}},
            "template": {"spec": {"version": "v1.34.0"}},
        } | spec
        self.create("MachineDeployment", name, {"metadata": {"annotations": dict(annotations)}, "spec": spec})
        self.add_set(name, 1, replicas, spec["template"])
        self.settle(name)

    def add_set(self, deployment, revision, replicas, template=None):
        metadata = self._owned_by("MachineDeployment", deployment, deployment)
        metadata["annotations"] = {REVISION: str(revision)}
        spec = {"replicas": replicas, "template": template}
        self.create("MachineSet", f"{deployment}-{revision}", {"metadata": metadata, "spec": spec})

    def _owned_by(self, kind, owner, deployment):
        reference = {"apiVersion": f"{GROUP}/{self.version}", "kind": kind, "name": owner, "uid": owner}
        return {"labels": {NAME_LABEL: deployment}, "ownerReferences": [reference]}

    def replicas(self, deployment):
        return self.client.get(self.path("machinedeployments", deployment))["spec"]["replicas"]

    def machines(self, deployment):
        """Oldest first."""
        found = self.client.list(self.path("machines"), {"labelSelector": f"{NAME_LABEL}={deployment}"})
        return sorted(found, key=lambda machine: machine["metadata"]["name"])

    def provider_ids(self, deployment):
        live = (each for each in self.machines(deployment) if "deletionTimestamp" not in each["metadata"])
        return {each["spec"]["providerID"] for each in live if "providerID" in each["spec"]}

    def marked(self, deployment):
        metadata = (each["metadata"] for each in self.machines(deployment))
        return [each["name"] for each in metadata if DELETE in each.get("annotations", {})]

    def scale(self, deployment):
        """The MachineSet's pass. Machines that are being deleted still count, and are chosen first."""
        machines, replicas = self.machines(deployment), self.replicas(deployment)
        machines.sort(
            key=lambda each: (
                "deletionTimestamp" not in each["metadata"],
                DELETE not in each["metadata"].get("annotations", {}),
                "nodeRef" in each.get("status", {}),
            )
        )
        for machine in machines[: max(0, len(machines) - replicas)]:
            self.client.delete(self.path("machines", machine["metadata"]["name"]))
        for serial in itertools.islice(self._serials, max(0, replicas - len(machines))):
            metadata = self._owned_by("MachineSet", f"{deployment}-1", deployment)
            metadata["finalizers"] = [f"{GROUP}/machine"]
            self.create("Machine", f"{deployment}-{serial:03}", {"metadata": metadata, "spec": {}})

    def provision(self, deployment, *, join=True):
        """The Machines' pass."""
        for machine in self.machines(deployment):
            name, status = machine["metadata"]["name"], machine.get("status", {})
            if "deletionTimestamp" in machine["metadata"]:
                self.change("machines", name, metadata={"finalizers": None})
            elif "nodeRef" in status or status.get("phase") == "Failed":
                continue
            elif self.sold_out:
                why = {"failureReason": "InsufficientResources", "failureMessage": "no such machine is left"}
                why = why if self.version == "v1beta1" else {"deprecated": {"v1beta1": why}}
                self.change("machines", name, status={"phase": "Failed", **why})
            else:
                status = {"nodeRef": {"name": f"node-{name}"}} if join else {}
                self.change("machines", name, spec={"providerID": provider_id(name)}, status=status)

    def settle(self, deployment):
        for _ in range(2):
            self.scale(deployment)
            self.provision(deployment)

    def clear(self):
        self.sold_out = False
        for machine in self.client.list(self.path("machines")):
            self.change("machines", machine["metadata"]["name"], metadata={"finalizers": None})
        for plural in ("machines", "machinesets", "machinedeployments"):
            self.client.delete(self.path(plural))


def provider_id(machine):
    return (
        f"azure:///subscriptions/1/resourceGroups/Fleet/providers/Microsoft.Compute/virtualMachines/{machine}"
    )


@contextmanager
def installed(control_plane, version):
    """Yields Controllers on a real API server."""
    client, path = control_plane.client, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    kinds = [(GROUP, kind) for kind in KINDS] + [(INFRASTRUCTURE, "AzureMachineTemplate")]
    with suppress(ConflictError):
        client.create("/api/v1/namespaces", {"metadata": {"name": "fleet"}})
    names = [client.create(path, crd(kind, version, group))["metadata"]["name"] for group, kind in kinds]
    for group, kind in kinds:
        control_plane.path_of({"apiVersion": f"{group}/{version}", "kind": kind, "metadata": {}})
    controllers = Controllers(client, version)
    try:
        yield controllers
    finally:
        controllers.clear()
        for name in names:
            client.delete(f"{path}/{name}")
        eventually(lambda: not {each["metadata"]["name"] for each in client.list(path)} & {*names})
