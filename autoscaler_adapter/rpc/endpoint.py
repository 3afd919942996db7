"""Where the server listens, and how it is protected there."""

import ipaddress
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Address:
    """A host and port to listen on."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Parses `HOST:PORT`, `[IPV6]:PORT`, or `:PORT` for every interface. Raises ValueError."""
        host, colon, port = text.strip().rpartition(":")
        if not colon or not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 2**16):
            raise ValueError(f"{text!r} is not an address; write HOST:PORT, such as 127.0.0.1:8086")
        return cls(host.strip("[]") or "0.0.0.0", int(port))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True, slots=True)
class TlsFiles:
    """The paths of the PEM files for mutual TLS."""

    cert: str
    key: str
    client_ca: str


@dataclass(frozen=True, slots=True)
class Endpoints:
    """The gRPC address, its TLS files, and the HTTP address for probes and metrics."""

    grpc: Address
    tls: TlsFiles | None = None
    http: Address | None = None
