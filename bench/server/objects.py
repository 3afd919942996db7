"""The benchmark's pools, nodes and pods."""

import json

POOLS = 10
PODS_PER_NODE = 10
CARDS = 4
SHAPES = 50
CLAIM_EVERY = 5
ZONES = ("us-east-1a", "us-east-1b")
ZONE_LABEL = "topology.kubernetes.io/zone"
DRIVER = "ebs.csi.aws.com"


def pool_of(index):
    return f"pool-{index % POOLS}"


def zone_of(index):
    return ZONES[index % POOLS % len(ZONES)]


def provider_id(index):
    return f"simulated://{pool_of(index)}/{index // POOLS + 1}"


def inputs(nodes):
    pools = [
        {
            "name": pool_of(index),
            "providerSpec": {"name": "aws", "region": "us-east-1", "zone": zone_of(index)},
            "serverType": "g4dn.12xlarge",
            "autoscaler": {"min": nodes // POOLS, "max": nodes},
        }
        for index in range(POOLS)
    ]
    spec = {
        "providers": [{"name": "aws", "providerType": "aws"}],
        "nodePools": {"dynamic": pools},
        "kubernetes": {
            "clusters": [{"name": "bench", "pools": {"compute": [each["name"] for each in pools]}}]
        },
    }
    return [
        {
            "apiVersion": "claudie.io/v1beta1",
            "kind": "InputManifest",
            "metadata": {"name": "bench"},
            "spec": spec,
        },
        {
            "apiVersion": "autoscaler-adapter/v1",
            "kind": "Config",
            "sharing": {"mode": "hami"},
            "pools": {each["name"]: {"backend": {"type": "simulated"}} for each in pools},
        },
    ]


def node(index):
    name = f"node-{index}"
    card = {"count": 10, "devmem": 15360, "devcore": 100, "type": "NVIDIA-Tesla T4", "mode": "hami-core"}
    cards = [card | {"id": f"GPU-{name}-{at}", "index": at, "health": True} for at in range(CARDS)]
    resources = {"cpu": "48", "memory": "186000Mi", "pods": "110", "nvidia.com/gpu": "40"}
    labels = {
        "claudie.io/nodepool": pool_of(index),
        "kubernetes.io/hostname": name,
        ZONE_LABEL: zone_of(index),
    }
    return {
        "metadata": {
            "name": name,
            "uid": f"uid-{name}",
            "creationTimestamp": "2026-01-01T00:00:00Z",
            "labels": labels | {f"example.com/label-{at}": "value" for at in range(20)},
            "annotations": {"hami.io/node-nvidia-register": json.dumps(cards)},
        },
        "spec": {"providerID": provider_id(index)},
        "status": {
            "capacity": resources,
            "allocatable": dict(resources),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def pod(number, rng, node_index=None, slot=0, claim=None):
    """Running pods leave nodes about half full, so that the guard has drains to weigh."""
    shape = rng.randrange(SHAPES)
    memory = 9000 + 120 * shape if node_index is None else 1000 + 80 * shape
    limits = {"nvidia.com/gpu": "1", "nvidia.com/gpumem": str(memory)}
    resources = {"limits": limits, "requests": limits | {"cpu": "1", "memory": "2Gi"}}
    owner = {"kind": "ReplicaSet", "name": f"app-{memory}", "uid": f"uid-app-{memory}", "controller": True}
    metadata = {
        "name": f"pod-{number}",
        "namespace": "default",
        "uid": f"00000000-0000-0000-0000-{number:012}",
        "creationTimestamp": "2026-01-01T00:00:00Z",
        "labels": {"app": owner["name"]},
        "ownerReferences": [owner],
    }
    spec = {"containers": [{"name": "main", "image": "model", "resources": resources}]}
    if claim:
        spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
    if node_index is None:
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        return {"metadata": metadata, "spec": spec, "status": {"phase": "Pending", "conditions": [condition]}}
    name = f"node-{node_index}"
    booked = f"GPU-{name}-{slot % CARDS},NVIDIA,{memory},0:;"
    metadata["annotations"] = {"hami.io/vgpu-node": name, "hami.io/vgpu-devices-allocated": booked}
    return {"metadata": metadata, "spec": spec | {"nodeName": name}, "status": {"phase": "Running"}}


def claim(name):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "100Gi"}},
        "storageClassName": "gp3",
        "volumeName": f"pv-{name}",
    }
    metadata = {
        "name": name,
        "namespace": "default",
        "uid": f"uid-{name}",
        "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
    }
    return {"metadata": metadata, "spec": spec, "status": {"phase": "Bound"}}


def volume(claim_name, zone):
    term = {"matchExpressions": [{"key": ZONE_LABEL, "operator": "In", "values": [zone]}]}
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "100Gi"},
        "claimRef": {"namespace": "default", "name": claim_name, "uid": f"uid-{claim_name}"},
        "csi": {"driver": DRIVER, "volumeHandle": f"vol-{claim_name}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        "storageClassName": "gp3",
    }
    return {"metadata": {"name": f"pv-{claim_name}"}, "spec": spec, "status": {"phase": "Bound"}}


def csi_node(index):
    driver = {
        "name": DRIVER,
        "nodeID": f"i-{index}",
        "topologyKeys": [ZONE_LABEL],
        "allocatable": {"count": 25},
    }
    return {"metadata": {"name": f"node-{index}"}, "spec": {"drivers": [driver]}}


def storage_class():
    return {"metadata": {"name": "gp3"}, "provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"}


def budgets():
    """One for every fifth workload. The first allows no disruption."""
    apps = [f"app-{1000 + 80 * shape}" for shape in range(0, SHAPES, 5)]
    return [
        {
            "metadata": {"name": app, "namespace": "default"},
            "spec": {"selector": {"matchLabels": {"app": app}}},
            "status": {"disruptionsAllowed": allowed},
        }
        for allowed, app in enumerate(apps)
    ]
