"""Describes a machine to its provider. Some go by the node's name or labels, and not by its providerID."""

from typing import TYPE_CHECKING

from autoscaler_adapter._proto import externalgrpc_pb2 as wire

if TYPE_CHECKING:
    from autoscaler_adapter.kube.client import KubeClient


class Nodes:
    """The workload cluster's nodes. They are listed again only for a machine that the last list lacks."""

    def __init__(self, client: "KubeClient | None") -> None:
        self._client = client
        self._by_provider_id: dict[str, wire.NodeRef] = {}

    def of(self, instance_id: str) -> wire.NodeRef:
        if self._client and instance_id not in self._by_provider_id:
            self._by_provider_id = list_nodes(self._client)
        # Each is used once, as a cloud may give a later machine the same id.
        return self._by_provider_id.pop(instance_id, None) or unregistered(instance_id)


def list_nodes(client: "KubeClient") -> dict[str, wire.NodeRef]:
    """Returns the cluster's nodes by providerID, as the autoscaler would send them."""
    return {
        provider_id: wire.NodeRef(
            provider_id=provider_id,
            name=node["metadata"]["name"],
            labels=node["metadata"].get("labels"),
            annotations=node["metadata"].get("annotations"),
        )
        for node in client.list("/api/v1/nodes")
        if (provider_id := node.get("spec", {}).get("providerID"))
    }


def unregistered(instance_id: str) -> wire.NodeRef:
    """Returns what the autoscaler sends for a machine that has no node."""
    reason = {"k8s.io/cluster-autoscaler/fake-node-reason": "unregistered"}
    return wire.NodeRef(provider_id=instance_id, name=instance_id, annotations=reason)
