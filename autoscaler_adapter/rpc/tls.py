"""Mutual TLS, with certificates that are reloaded when their files change."""

import logging
import ssl
from pathlib import Path

import grpc

from autoscaler_adapter.background import LogOnce
from autoscaler_adapter.errors import InputError, Problem
from autoscaler_adapter.rpc.endpoint import TlsFiles

log = logging.getLogger(__name__)


def read_certificates(files: TlsFiles) -> tuple[bytes, bytes, bytes]:
    """Returns the certificate, its key and the client CA, once checked. Raises InputError."""
    cert = _read(files.cert, "--tls-cert")
    key = _read(files.key, "--tls-key")
    authority = _read(files.client_ca, "--tls-client-ca")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(files.cert, files.key, password="")
    except OSError:
        fix = f"give a PEM certificate, and its unencrypted key in {files.key}"
        raise InputError([Problem(files.cert, None, "--tls-cert", f"not a matching pair; {fix}")]) from None
    try:
        context.load_verify_locations(files.client_ca)
    except OSError:
        fix = "give the PEM certificate of the authority that signed the autoscaler's"
        raise InputError([Problem(files.client_ca, None, "--tls-client-ca", fix)]) from None
    return cert, key, authority


def _read(path: str, flag: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError([Problem(path, None, flag, f"{error.strerror}; name a readable file")]) from None


class _Rotation:
    """Reloads the files before each handshake, and keeps the old certificates while they are invalid."""

    def __init__(self, files: TlsFiles) -> None:
        self._files = files
        self._in_use = read_certificates(files)
        self._log_once = LogOnce(log)

    def configuration(self) -> grpc.ServerCertificateConfiguration:
        cert, key, authority = self._in_use
        return grpc.ssl_server_certificate_configuration([(key, cert)], authority)

    def __call__(self) -> grpc.ServerCertificateConfiguration | None:
        try:
            found = read_certificates(self._files)
        except InputError as error:
            self._log_once.log(f"keeping the certificates in use: {error}")
            return None
        self._log_once.clear()
        if found == self._in_use:
            return None
        log.info("loaded new certificates")
        self._in_use = found
        return self.configuration()


def server_credentials(files: TlsFiles) -> grpc.ServerCredentials:
    """Returns gRPC credentials that require a client certificate and follow changes to the files."""
    rotation = _Rotation(files)
    return grpc.dynamic_ssl_server_credentials(
        rotation.configuration(),
        rotation,  # type: ignore[arg-type]  # The stubs lack "None: no change".
        require_client_authentication=True,
    )
