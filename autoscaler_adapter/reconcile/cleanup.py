"""Removes from nodes what their records say that the adapter wrote."""

from typing import Any

from autoscaler_adapter.errors import ConflictError, NotFoundError, RefusedError, TransientError
from autoscaler_adapter.kube.client import KubeClient, api_path
from autoscaler_adapter.kube.objects import node_from
from autoscaler_adapter.model.names import WRITTEN_ANNOTATION
from autoscaler_adapter.reconcile.node_writer import send_patch
from autoscaler_adapter.reconcile.patches import next_patch
from autoscaler_adapter.reconcile.written import Written, written_on

_TRIES = 10


def marked_nodes(client: KubeClient) -> list[dict[str, Any]]:
    nodes = client.list(api_path("api", "v1", "nodes"))
    return [node for node in nodes if WRITTEN_ANNOTATION in (node["metadata"].get("annotations") or {})]


def clean_node(client: KubeClient, document: dict[str, Any], *, dry_run: bool) -> list[str]:
    """Returns what was changed."""
    changes: list[str] = []
    for _ in range(_TRIES):
        node = node_from(document)
        if (written := written_on(node)) is None:
            raise RefusedError(f"its annotation {WRITTEN_ANNOTATION} is damaged, or from a later release")
        if (patch := next_patch(node, written, Written())) is None:
            return changes
        if dry_run:
            return [patch.summary]
        try:
            document = send_patch(client, node.name, patch)
            changes.append(patch.summary)
        except ConflictError:
            document = client.get(api_path("api", "v1", "nodes", node.name))
        except NotFoundError:
            return changes
    raise TransientError("it keeps changing; stop `serve` first")
