"""The calls to the manager, for one cluster. No error quotes the manager: its words can hold secrets."""

import time
from collections.abc import Callable
from typing import TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from adapter_providers.claudie.environment import Settings
from adapter_providers.claudie.reply import cluster_state
from adapter_providers.claudie.state import BUSY, ClusterState
from adapter_providers.groups.listing import Intervals, Listing, Reader
from autoscaler_adapter._proto import claudie_manager_pb2 as wire
from autoscaler_adapter.errors import (
    AdapterError,
    ConflictError,
    DeniedError,
    NotFoundError,
    RefusedError,
    TransientError,
)

_M = TypeVar("_M", bound=Message)

DEADLINE_SECONDS = 10.0
INTERVALS = Intervals(at_rest=10.0, changing=1.0)
_TOO_OLD = "Claudie's manager is older than v0.10.0, the first that this adapter can drive; upgrade Claudie"


def open_channel(settings: Settings) -> grpc.Channel:
    """Returns a gRPC channel to the manager."""
    options = {
        # A config holds every cluster of its manifest, and a second copy of one while a task runs.
        "grpc.max_receive_message_length": 64 * 2**20,
        "grpc.max_reconnect_backoff_ms": 5000,
        # The manager speaks plaintext, so its secrets must not pass through a proxy that is meant for clouds.
        "grpc.enable_http_proxy": 0,
    }
    return grpc.insecure_channel(f"dns:///{settings.manager_address}", list(options.items()))


class Client:
    """A client of Claudie's manager. Safe to use from any thread."""

    def __init__(
        self, settings: Settings, channel: grpc.Channel, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.settings = settings
        self.clock = clock
        self.read_only = False
        self._channel = channel
        # One reply holds every pool, and a write to any makes the manager busy for all: they are one group.
        listing = Listing[str, ClusterState](
            lambda names: {name: self._read(name) for name in names},
            self._read,
            ClusterState.is_at_rest,
            INTERVALS,
            clock,
        )
        self._reader = Reader(listing, settings.cluster)

    def cluster(self, *, fresh: bool = False) -> ClusterState:
        """Returns the cluster's state, read after the last write or, with `fresh`, after this call began."""
        return self._reader.read_fresh() if fresh else self._reader.read()

    def set_target(self, pool: str, size: int) -> None:
        request = wire.NodePoolUpdateTargetSizeRequest(
            config=self.settings.config, cluster=self.settings.cluster, pool=pool, target_size=size
        )
        reply = self._write("NodePoolUpdateTargetSize", request, wire.NodePoolUpdateTargetSizeResponse)
        if reply.target_size != size:
            raise RefusedError(f"Claudie keeps it at {reply.target_size}: it is no longer autoscaled")

    def mark(self, pool: str, node: str, *, decrement: bool) -> None:
        """Marks a node for deletion. Never repeat it with `decrement`, which lowers the target each time."""
        request = wire.MarkNodeForDeletionRequest(
            config=self.settings.config,
            cluster=self.settings.cluster,
            pool=pool,
            node=node,
            decrement=decrement,
        )
        self._write("MarkNodeForDeletion", request, wire.MarkNodeForDeletionResponse)

    def _read(self, name: str) -> ClusterState:
        config = self.settings.config
        try:
            reply = self._call("GetConfig", wire.GetConfigRequest(name=config), wire.GetConfigResponse)
        except NotFoundError:
            raise TransientError(
                f"Claudie's manager has no config {config!r} yet; "
                "PROJECT_NAME is the InputManifest's namespace and name, as NAMESPACE-NAME"
            ) from None
        clusters = reply.config.clusters
        if name not in clusters:
            others = ", ".join(map(repr, sorted(clusters))) or "none"
            raise TransientError(
                f"config {config!r} has no cluster {name!r} yet (CLUSTER_NAME); it has {others}"
            )
        cluster = clusters[name]
        if cluster.HasField("legacy_desired") or cluster.HasField("legacy_events"):
            raise RefusedError(_TOO_OLD)
        if not cluster.current.k8s.info.name:
            raise TransientError(f"Claudie has not built cluster {name!r} yet")
        return cluster_state(cluster)

    def _write(self, method: str, request: Message, reply_type: type[_M]) -> _M:
        if self.read_only:
            raise RefusedError("the adapter runs with --dry-run, and changes nothing")
        with self._reader.writing():
            return self._call(method, request, reply_type)

    def _call(self, method: str, request: Message, reply_type: type[_M]) -> _M:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        call = self._channel.unary_unary(f"/claudie.ManagerService/{method}")
        try:
            return reply_type.FromString(call(request.SerializeToString(), timeout=DEADLINE_SECONDS))
        except grpc.RpcError as error:
            raise self._translated(method, error.code(), error.details() or "") from None
        except DecodeError:
            raise TransientError(f"cannot read the reply to {method}; is this Claudie's manager?") from None

    def _translated(self, method: str, code: grpc.StatusCode, details: str) -> AdapterError:
        what = f"{method} at Claudie's manager ({self.settings.manager_address}) ended in {code.name}"
        match code:
            # Only the words tell a busy manager from a fault in its database.
            case grpc.StatusCode.INTERNAL if "on going changes" in details:
                return TransientError(BUSY)
            case grpc.StatusCode.ABORTED:
                return ConflictError(f"{what}: another write came first")
            case grpc.StatusCode.NOT_FOUND:
                return NotFoundError(f"{what}: the pool or the node is gone")
            case grpc.StatusCode.INVALID_ARGUMENT:
                return RefusedError(f"{what}: the size is outside the pool's autoscaler range")
            case grpc.StatusCode.UNIMPLEMENTED if method != "GetConfig":
                return RefusedError(_TOO_OLD)
            case grpc.StatusCode.UNIMPLEMENTED:
                return RefusedError(f"{what}: this is not the manager of Claudie v0.10.0 or later")
            case grpc.StatusCode.PERMISSION_DENIED | grpc.StatusCode.UNAUTHENTICATED:
                return DeniedError(f"{what}: check the policies between the adapter and the manager")
            case grpc.StatusCode.UNAVAILABLE:
                return TransientError(f"{what}: check MANAGER_HOSTNAME, MANAGER_PORT and network policies")
            case _:
                return TransientError(what)
