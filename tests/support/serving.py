"""The real gRPC server over given back ends, and a client that calls as the autoscaler does."""

from contextlib import contextmanager

import grpc

from autoscaler_adapter._proto import core_v1_pb2 as core
from autoscaler_adapter._proto import externalgrpc_pb2 as wire
from autoscaler_adapter.controller.adapter import Adapter
from autoscaler_adapter.decide.decision import Settings
from autoscaler_adapter.model.address import Address
from autoscaler_adapter.model.config import Config
from autoscaler_adapter.pools.manager import PoolManager
from autoscaler_adapter.rpc.api import ProviderApi
from autoscaler_adapter.rpc.server import Server
from autoscaler_adapter.rpc.servicer import Servicer
from autoscaler_adapter.telemetry.metrics import RpcMetrics

SERVICE = wire.DESCRIPTOR.services_by_name["CloudProvider"]
DEADLINE_SECONDS = 5


class Autoscaler:
    def __init__(self, channel):
        self.channel = channel

    def send(self, method, request: bytes):
        reply = self.channel.unary_unary(f"/{SERVICE.full_name}/{method}")(request, timeout=DEADLINE_SECONDS)
        return getattr(wire, SERVICE.methods_by_name[method].output_type.name).FromString(reply)

    def call(self, method, /, **fields):
        request = getattr(wire, SERVICE.methods_by_name[method].input_type.name)(**fields)
        return self.send(method, request.SerializeToString())

    def refresh(self):
        """Begins a loop, and returns each group's bounds."""
        self.call("Refresh")
        return self.bounds()

    def bounds(self):
        return {group.id: (group.min_size, group.max_size) for group in self.call("NodeGroups").groups}

    def target(self, pool):
        return self.call("NodeGroupTargetSize", id=pool).target_size

    def instances(self, pool):
        return list(self.call("NodeGroupNodes", id=pool).instances)

    def template(self, pool):
        return core.Node.FromString(self.call("NodeGroupTemplateNodeInfo", id=pool).node_bytes)

    def group_of(self, provider_id, name="node", **fields):
        node = wire.NodeRef(provider_id=provider_id, name=name, **fields)
        return self.call("NodeGroupForNode", node=node).group.id

    def increase(self, pool, delta):
        self.call("NodeGroupIncreaseSize", id=pool, delta=delta)

    def decrease(self, pool, delta):
        self.call("NodeGroupDecreaseTargetSize", id=pool, delta=delta)

    def delete(self, pool, *provider_ids):
        self.call(
            "NodeGroupDeleteNodes", id=pool, nodes=[wire.NodeRef(provider_id=key) for key in provider_ids]
        )


def provider_over(manager, config=None, *, dry_run=False):
    """With no cluster connection."""
    return Adapter(manager, Settings(config or Config()), dry_run=dry_run).provider


@contextmanager
def serving(*pools_and_backends, config=None, dry_run=False, first_read_seconds=30):
    """Yields an Autoscaler. Each argument is a (Pool, Backend) pair."""
    backends = {pool.id: backend for pool, backend in pools_and_backends}
    manager = PoolManager(lambda pool: backends[pool.id])
    provider = provider_over(manager, config, dry_run=dry_run)
    manager.set_pools(pool for pool, _ in pools_and_backends)
    manager.wait_for_first_reads(first_read_seconds)
    api = ProviderApi(provider)
    api.open()
    server = Server(Servicer(api), Address("127.0.0.1", 0), None, RpcMetrics())
    try:
        with grpc.insecure_channel(str(server.address)) as channel:
            yield Autoscaler(channel)
    finally:
        server.stop(0)
        manager.stop()
