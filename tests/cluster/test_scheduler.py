"""The planner against a real kube-scheduler, node by node, on seeded random clusters.

SCHEDULER_SEEDS=100:200 runs other clusters than the default ones, and `pytest -s` shows the counts.
"""

import os
from collections import Counter
from functools import partial

from autoscaler_adapter.kube.cache import read_cluster
from autoscaler_adapter.model.sharing import SharingSettings
from autoscaler_adapter.planner.planner import Planner
from tests.support.control_plane import NOW
from tests.support.processes import eventually, require
from tests.support.random_cluster import NAMESPACES, RandomCluster
from tests.support.scheduler import MAY_BIND, running_scheduler

SEEDS = range(*map(int, os.environ.get("SCHEDULER_SEEDS", "0:7").split(":")))
WAITING, BINDING = 75, 3
REFUSALS = (
    *("topology spread", "pod affinity", "anti-affinity", "node affinity", "node selector", "taint"),
    *("volume", "volume claim", "attached volumes", "host port", "cpu", "node"),
)
_PATHS = {
    "Node": "/api/v1/nodes",
    "CSINode": "/apis/storage.k8s.io/v1/csinodes",
    "StorageClass": "/apis/storage.k8s.io/v1/storageclasses",
    "PersistentVolume": "/api/v1/persistentvolumes",
    "PersistentVolumeClaim": "/api/v1/namespaces/{namespace}/persistentvolumeclaims",
    "Pod": "/api/v1/namespaces/{namespace}/pods",
}


def collection_of(document):
    return _PATHS[document["kind"]].format_map(document["metadata"])


def path_of(document):
    return f"{collection_of(document)}/{document['metadata']['name']}"


def create(client, document):
    created = client.create(collection_of(document), document)
    if "phase" in document.get("status", ()):
        client.patch(f"{path_of(document)}/status", {"status": document["status"]})
    return created


def install(client, case):
    for document in (*case.objects, *case.running):
        create(client, document)
    for pod in case.terminating:
        client.delete(path_of(pod), {"gracePeriodSeconds": 3600})
    for pod in case.waiting:
        metadata = create(client, pod)["metadata"]
        if claim := case.ephemeral.get(metadata["name"]):
            owner = {"apiVersion": "v1", "kind": "Pod", "controller": True}
            claim["metadata"]["ownerReferences"] = [owner | {key: metadata[key] for key in ("name", "uid")}]
            create(client, claim)


def remove_all(client):
    for path in {path.format(namespace=name) for path in _PATHS.values() for name in NAMESPACES}:
        client.delete(path, NOW)
        # No controller runs that would lift the protection of claims and volumes.
        for left in client.list(path):
            client.patch(f"{path}/{left['metadata']['name']}", {"metadata": {"finalizers": None}})


def verdicts(client, program, names):
    """Returns each pod's node and the scheduler's message, or None until it has tried them all."""
    program.check_alive()
    found = {
        pod["metadata"]["name"]: (pod["spec"].get("nodeName"), condition.get("message"))
        for pod in client.list("/api/v1/pods")
        for condition in pod["status"].get("conditions", ())
        if condition["type"] == "PodScheduled" and condition.get("reason") != "SchedulingGated"
    }
    return found if found.keys() >= set(names) else None


class Comparison:
    """The counts and the disagreements of all clusters."""

    def __init__(self):
        self.counts, self.refusals, self.disagreements = Counter(), Counter(), []
        self._cluster = self._planner = None

    def add(self, seed, cluster, pod, feasible, verdict):
        # One planner for all of a cluster's pods, so that their classes are shared as in `serve`.
        if cluster is not self._cluster:
            self._cluster, self._planner = cluster, Planner(cluster, [], sharing=SharingSettings())
        planner = self._planner
        misfits, placement = planner.explain(pod).nodes, planner.plan([pod]).placements.get(pod.key)
        allowed, (chosen, message) = {name for name, misfit in misfits.items() if not misfit}, verdict
        planned = placement.node in feasible and not placement.unmodelled if placement else not feasible
        if allowed != feasible or not planned or pod.spec.unmodelled or chosen not in {None, *allowed}:
            differing = {name: misfits[name] for name in sorted(allowed ^ feasible)}
            self.disagreements.append(
                f"seed {seed}, {pod.key}: the scheduler allows {sorted(feasible)} ({chosen or message}); "
                f"we plan {placement}, and differ on {differing}"
            )
        self.counts.update({"pods": 1, "fit": bool(feasible), "bound": bool(chosen)})
        self.counts.update({"pairs": len(misfits), "pairs that fit": len(feasible)})
        self.refusals.update(misfit.resource for misfit in misfits.values() if misfit)


def compare(plane, folder, seed, comparison):
    client, case = plane.client, RandomCluster(seed, WAITING)
    install(client, case)
    cluster = read_cluster(client)
    with running_scheduler(plane, folder) as (program, feasible):
        names = [pod.name for pod in cluster.unbound]
        found = eventually(partial(verdicts, client, program, names), "the scheduler", every=0.2)
        for pod in cluster.unbound:
            comparison.add(seed, cluster, pod, feasible.get(pod.name, set()), found[pod.name])
        # Copies of a few pods are really bound, one by one. Nothing here would bind a claim for them.
        bindable = [
            pod
            for pod in case.waiting
            if pod["metadata"]["name"] in feasible
            and all(volume["name"] in case.bound_claims for volume in pod["spec"]["volumes"])
        ]
        for at, document in enumerate(bindable[:BINDING]):
            name = f"binding-{at}"
            metadata = document["metadata"] | {"name": name, "annotations": {MAY_BIND: ""}}
            gates = {"schedulingGates": [{"name": MAY_BIND}]}
            document = document | {"metadata": metadata, "spec": document["spec"] | gates}
            create(client, document)
            cluster = read_cluster(client)
            client.patch(path_of(document), {"spec": {"schedulingGates": None}})
            found = eventually(partial(verdicts, client, program, [name]), "the scheduler")
            pod = next(pod for pod in cluster.unbound if pod.name == name)
            comparison.add(seed, cluster, pod, feasible.get(name, set()), found[name])


def test_the_planner_allows_each_pod_exactly_the_nodes_that_the_scheduler_does(control_plane, tmp_path):
    require("kube-scheduler", insist_with="REQUIRE_CONTROL_PLANE")
    for name, labels in NAMESPACES.items():
        control_plane.ensure_namespace(name, labels)
    comparison = Comparison()
    for seed in SEEDS:
        try:
            compare(control_plane, tmp_path, seed, comparison)
        finally:
            remove_all(control_plane.client)

    counts = comparison.counts
    print(dict(counts), dict(comparison.refusals))
    assert not comparison.disagreements, "\n".join(comparison.disagreements)
    assert counts["pods"] >= 500
    assert 0.2 < counts["fit"] / counts["pods"] < 0.8
    assert counts["bound"] >= len(SEEDS)
    assert [each for each in REFUSALS if comparison.refusals[each] < 10] == []
