"""Where the server listens, and how it is protected there."""

from dataclasses import dataclass

from autoscaler_adapter.certificates import TlsFiles
from autoscaler_adapter.model.address import Address


@dataclass(frozen=True, slots=True)
class Endpoints:
    """The gRPC address, its TLS files, and the HTTP address for probes and metrics."""

    grpc: Address
    tls: TlsFiles | None = None
    http: Address | None = None
