"""Replies, encoded ahead of the calls that ask for them. Plain data that holds no credentials."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field

from autoscaler_adapter._proto import core_v1_pb2 as core
from autoscaler_adapter._proto import externalgrpc_pb2 as wire
from autoscaler_adapter.model.cluster import Node
from autoscaler_adapter.model.frozen import Amounts
from autoscaler_adapter.model.group import Instance, InstanceState
from autoscaler_adapter.model.names import GPU_LABEL
from autoscaler_adapter.model.pool import ScalingOptions
from autoscaler_adapter.pools.state import Offer
from autoscaler_adapter.quantity import format_amount

_STATES = {
    InstanceState.RUNNING: wire.Instances.RUNNING,
    InstanceState.CREATING: wire.Instances.CREATING,
    InstanceState.DELETING: wire.Instances.DELETING,
}
_OUT_OF_RESOURCES, _OTHER_ERROR = 1, 99


@dataclass(frozen=True, slots=True)
class GroupReplies:
    group_of_node: bytes
    target_size: bytes
    instances: bytes
    template: bytes
    options: ScalingOptions


@dataclass(frozen=True, slots=True)
class Replies:
    version: int = 0
    node_groups: bytes = b""
    gpu_types: bytes = b""
    groups: Mapping[str, GroupReplies] = field(default_factory=dict)
    group_by_instance: Mapping[str, str] = field(default_factory=dict)
    instance_by_node_name: Mapping[str, str] = field(default_factory=dict)


class Encoder:
    """Encodes only the pools that changed, and numbers the results."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        """Hold it from reading the offers until they are encoded, so that a higher version is newer."""
        self._offers: Mapping[str, Offer] = {}
        self._replies = Replies()

    def encode(self, offers: Mapping[str, Offer]) -> Replies:
        if offers == self._offers:
            return self._replies
        known = self._replies.groups
        members = [(key, each) for key, offer in offers.items() for each in offer.state.instances]
        gpu_types = wire.GpuTypes()
        for offer in offers.values():
            if name := offer.state.pool.template.labels.get(GPU_LABEL):
                gpu_types.gpu_types.get_or_create(name)
        self._replies = Replies(
            self._replies.version + 1,
            wire.Groups(groups=map(_group, offers.values())).SerializeToString(),
            gpu_types.SerializeToString(),
            {
                key: known[key] if self._offers.get(key) == new else _encode(new)
                for key, new in offers.items()
            },
            {each.id: key for key, each in members},
            {each.node_name: each.id for _, each in members if each.node_name},
        )
        self._offers = offers
        return self._replies


def _encode(offer: Offer) -> GroupReplies:
    state, node = offer.state, _node(offer.state.pool.template)
    return GroupReplies(
        wire.GroupOfNode(group=_group(offer)).SerializeToString(),
        wire.TargetSize(target_size=state.target).SerializeToString(),
        wire.Instances(instances=map(_instance, state.instances)).SerializeToString(),
        wire.Template(legacy_node=node, node_bytes=node.SerializeToString()).SerializeToString(),
        state.pool.options,
    )


def _group(offer: Offer) -> wire.Group:
    state, bounds = offer.state, offer.bounds
    debug = f"{state.pool.id} ({state.min_size}:{state.max_size}) {bounds.note}".rstrip()
    return wire.Group(id=state.pool.id, min_size=bounds.min_size, max_size=bounds.max_size, debug=debug)


def _instance(instance: Instance) -> wire.Instances.Instance:
    status = wire.Instances.Status(state=_STATES[instance.state])
    if failure := instance.failure:
        status.error.code, status.error.message = failure.code, failure.message
        status.error.error_class = _OUT_OF_RESOURCES if failure.out_of_capacity else _OTHER_ERROR
    return wire.Instances.Instance(id=instance.id, status=status)


def _node(node: Node) -> core.Node:
    taints = [core.Node.Taint(key=each.key, value=each.value, effect=each.effect) for each in node.taints]
    return core.Node(
        metadata=core.ObjectMeta(name=node.name, labels=node.labels, annotations=node.annotations),
        spec=core.Node.Spec(taints=taints),
        status=core.Node.Status(
            capacity=_quantities(node.capacity),
            allocatable=_quantities(node.allocatable),
            conditions=[core.Node.Condition(type="Ready", status="True")],
        ),
    )


def _quantities(amounts: Amounts) -> dict[str, core.Quantity]:
    return {name: core.Quantity(text=format_amount(name, amount)) for name, amount in amounts.items()}
