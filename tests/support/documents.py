"""Kubernetes documents that a real API server accepts."""


def pod_document(name="pod", limits=(), metadata=(), **spec):
    container = {"name": "main", "image": "model", "resources": {"limits": dict(limits)}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, **dict(metadata)},
        "spec": {"containers": [container], **spec},
    }


def node_document(name="node", resources=(), metadata=(), **spec):
    resources = {"cpu": "4", "memory": "16Gi", "pods": "110", **dict(resources)}
    ready = {"type": "Ready", "status": "True"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, **dict(metadata)},
        "spec": spec,
        "status": {"capacity": resources, "allocatable": resources, "conditions": [ready]},
    }


def workload_document(kind, name="app", pod=None, **spec):
    pod = pod or pod_document()
    labels = {"app": name}
    template = {"metadata": {"labels": labels, "annotations": pod["metadata"].get("annotations", {})}}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": template | {"spec": pod["spec"]}, **spec},
    }
