"""Runs the real commands, offline, on documents as users write them."""

import json

import yaml
from click.testing import CliRunner

from autoscaler_adapter.cli.main import cli
from tests.support.documents import node_document, pod_document, workload_document


def pool(name="gpu", server_type="g4dn.xlarge", cloud="aws", most=10, labels=None, **fields):
    place = {"name": cloud, "region": "us-east-1", "zone": "us-east-1a"}
    return {
        "name": name,
        "providerSpec": place,
        "autoscaler": {"min": 0, "max": most},
        "serverType": server_type,
        "image": "ubuntu",
        "labels": {"gpu": "on"} if labels is None else labels,
        **fields,
    }


def manifest(*pools, **fields):
    """With no pools, one made of `fields`."""
    pools = pools or (pool(**fields),)
    clouds = sorted({each["providerSpec"]["name"] for each in pools})
    control = pool("control", "t3.medium", clouds[0], count=1)
    del control["autoscaler"]
    members = {"control": ["control"], "compute": [each["name"] for each in pools]}
    return {
        "apiVersion": "claudie.io/v1beta1",
        "kind": "InputManifest",
        "metadata": {"name": "test"},
        "spec": {
            "providers": [
                {"name": cloud, "providerType": cloud, "secretRef": {"name": cloud, "namespace": "default"}}
                for cloud in clouds
            ],
            "nodePools": {"dynamic": [control, *pools]},
            "kubernetes": {
                "clusters": [
                    {"name": "test", "version": "v1.34.0", "network": "10.0.0.0/24", "pools": members}
                ]
            },
        },
    }


def config(mode=None, top=(), **sharing):
    sharing |= {"mode": mode} if mode else {}
    return {"apiVersion": "autoscaler-adapter/v1", "kind": "Config", "sharing": sharing, **dict(top)}


def config_map(name, files, **metadata):
    data = {key: file if isinstance(file, str) else yaml.safe_dump(file) for key, file in files.items()}
    metadata = {"name": name, "namespace": "kube-system", **metadata}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def daemon_set(name, mounts=(), container=(), **spec):
    volumes = [{"name": each, "configMap": {"name": each}} for each in mounts]
    pod = pod_document(volumes=volumes, **spec)
    pod["spec"]["containers"][0].update(container)
    document = workload_document("DaemonSet", name, pod)
    document["metadata"]["namespace"] = "kube-system"
    return document


def nvidia(**amounts):
    """`nvidia(gpu=1, gpumem_percentage=50)`."""
    return {f"nvidia.com/{name.replace('_', '-')}": str(amount) for name, amount in amounts.items()}


def vgpu(**amounts):
    return {f"volcano.sh/vgpu-{name.replace('_', '-')}": str(amount) for name, amount in amounts.items()}


def deployment(limits, replicas=1, name="app", container=(), annotations=(), **spec):
    pod = pod_document(limits=limits, metadata={"annotations": dict(annotations)}, **spec)
    pod["spec"]["containers"][0].update(container)
    return workload_document("Deployment", name, pod, replicas=replicas)


def pod_group(name, members, phase="Inqueue"):
    return {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "PodGroup",
        "metadata": {"name": name},
        "spec": {"minMember": members},
        "status": {"phase": phase},
    }


def live_node(resources, name="gpu-1", labels=(), annotations=(), **metadata):
    """A g4dn.xlarge of the pool `gpu`."""
    labels = {"claudie.io/nodepool": "gpu", "gpu": "on", **dict(labels)}
    metadata |= {"labels": labels, "annotations": dict(annotations)}
    return node_document(name, {"memory": "15500Mi", **resources}, metadata)


def hami_node(cards=1, memory_mib=15360, model="NVIDIA-Tesla T4", **fields):
    card = {
        "count": 10,
        "devmem": memory_mib,
        "devcore": 100,
        "type": model,
        "mode": "hami-core",
        "health": True,
    }
    register = json.dumps([card | {"id": f"GPU-{at}", "index": at} for at in range(cards)])
    return live_node(nvidia(gpu=10 * cards), annotations={"hami.io/node-nvidia-register": register}, **fields)


def run(command, *documents, options=("--offline", "-o", "json")):
    return CliRunner().invoke(
        cli, [command, "-f", "-", *options], input=yaml.safe_dump_all(documents), catch_exceptions=False
    )


def _answer(command, documents):
    result = run(command, *documents)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def templates(*documents):
    nodes = _answer("template", documents)["items"]
    return {node["metadata"]["labels"]["claudie.io/nodepool"]: node for node in nodes}


def offered(*documents, name="gpu"):
    """A template's extended resources."""
    amounts = templates(*documents)[name]["status"]["allocatable"]
    return {resource: int(amount) for resource, amount in amounts.items() if "/" in resource}


def plan(*documents):
    return _answer("plan", documents)


def scale_up(*documents):
    return plan(*documents)["scaleUp"]


def findings(*documents, options=("--offline",)):
    result = run("check", *documents, options=(*options, "-o", "json"))
    assert result.exit_code < 2, result.stderr
    found = json.loads(result.stdout)["findings"]
    assert result.exit_code == any(each["level"] == "error" for each in found)
    return found


def finding_ids(*documents, **options):
    return [each["id"] for each in findings(*documents, **options)]
