"""The gRPC channel to an upstream provider, and what its failures mean."""

import threading
from dataclasses import dataclass
from typing import Self, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from autoscaler_adapter._proto import externalgrpc_pb2 as wire
from autoscaler_adapter.certificates import Certificates
from autoscaler_adapter.errors import AdapterError, DeniedError, RefusedError, TransientError, shortened
from autoscaler_adapter.model.address import Address
from autoscaler_adapter.model.config import UpstreamSearch
from autoscaler_adapter.model.pool import BackendSpec

_M = TypeVar("_M", bound=Message)

DEADLINE_SECONDS = 30.0
SERVICE = wire.DESCRIPTOR.services_by_name["CloudProvider"].full_name
_OPTIONS = [("grpc.max_reconnect_backoff_ms", 5000), ("grpc.enable_http_proxy", 0)]


class ProviderError(TransientError):
    """The provider answered with an error. The call is over, but part of it may have taken effect."""


class UnimplementedError(RefusedError):
    """The provider lacks this call."""


@dataclass(frozen=True, slots=True)
class Upstream:
    """A provider's address, and the paths of the PEM files for mutual TLS."""

    address: str
    cert: str = ""
    key: str = ""
    cacert: str = ""

    @classmethod
    def of(cls, spec: BackendSpec | UpstreamSearch) -> Self:
        return cls(spec.address, spec.cert, spec.key, spec.cacert)


class Connection:
    """Makes one attempt at each call, and follows changes to the certificates. Thread-safe."""

    def __init__(self, upstream: Upstream) -> None:
        self.address = upstream.address
        self._upstream = upstream
        self._channel: grpc.Channel | None = None
        self._certificates: Certificates | None = None
        self._lock = threading.Lock()

    def call(self, method: str, request: Message, reply_type: type[_M]) -> _M:
        send: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._open().unary_unary(f"/{SERVICE}/{method}")
        try:
            return reply_type.FromString(send(request.SerializeToString(), timeout=DEADLINE_SECONDS))
        except grpc.RpcError as error:
            raise translated(self.address, method, error.code(), error.details() or "") from None
        except DecodeError:
            raise TransientError(f"cannot read the reply to {method} from {self.address}") from None

    def _open(self) -> grpc.Channel:
        with self._lock:
            if self._upstream.cert and (self._certificates is None or self._certificates.reload()):
                self._certificates = self._certificates or _certificates_for(self._upstream)
                cert, key, authority = self._certificates.pems
                # The old channel is not closed, as that would cancel a write in flight.
                credentials = grpc.ssl_channel_credentials(authority, key, cert)
                self._channel = grpc.secure_channel(f"dns:///{self.address}", credentials, _OPTIONS)
            if self._channel is None:
                if not Address.parse(self.address).is_loopback:
                    raise RefusedError(f"{self.address} is not on loopback; set cert, key and cacert")
                self._channel = grpc.insecure_channel(f"dns:///{self.address}", _OPTIONS)
            return self._channel


def _certificates_for(upstream: Upstream) -> Certificates:
    try:
        return Certificates({"cert": upstream.cert, "key": upstream.key, "cacert": upstream.cacert})
    except AdapterError as error:
        raise DeniedError(str(error)) from None


def translated(address: str, method: str, code: grpc.StatusCode, details: str) -> AdapterError:
    """Returns the error for a call's status. The wrapper reports every error of its cloud as UNKNOWN."""
    what = f"{method} at {address} ended in {code.name} ({shortened(' '.join(details.split()), 400)})"
    match code:
        case grpc.StatusCode.UNIMPLEMENTED:
            return UnimplementedError(what)
        case grpc.StatusCode.PERMISSION_DENIED | grpc.StatusCode.UNAUTHENTICATED:
            return DeniedError(what)
        case grpc.StatusCode.UNAVAILABLE:
            return TransientError(f"{what}; see that the provider runs there, and that both agree on TLS")
        # gRPC itself gives these when a connection breaks, and the provider may still be at work.
        case grpc.StatusCode.DEADLINE_EXCEEDED | grpc.StatusCode.CANCELLED | grpc.StatusCode.INTERNAL:
            return TransientError(what)
        case _:
            return ProviderError(what)
