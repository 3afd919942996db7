"""The signs that a cloud's handler puts on a node shortly before its machine is taken away."""

from autoscaler_adapter.model.cluster import Node

_TAINTS = {
    "aws-node-termination-handler/spot-itn": "spot",
    "aws-node-termination-handler/scheduled-maintenance": "maintenance",
    "cloud.google.com/impending-node-termination": "termination",
}


def interruption_notice(node: Node) -> str | None:
    """Returns the node's notice as a clause, such as `it has a spot notice`, or None if it has none."""
    key = next((taint.key for taint in node.taints if taint.key in _TAINTS), None)
    return key and f"it has a {_TAINTS[key]} notice, {key}"
