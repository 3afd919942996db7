"""Asks a kubeconfig's exec plugin for credentials."""

import json
import math
import os
import subprocess
from dataclasses import replace
from datetime import datetime

from autoscaler_adapter.errors import DeniedError, TransientError
from autoscaler_adapter.kube.kubeconfig import Access, ExecPlugin

_TIMEOUT_SECONDS = 30
_RENEW_EARLY_SECONDS = 10


def signed_in(access: Access) -> Access:
    """The same access, with the credentials that its plugin gives now."""
    if access.plugin is None:
        return access
    subject = f"the exec plugin {access.plugin.argv[0]} of {access.origin}"
    output = _run(access.plugin, subject)
    try:
        status = json.loads(output)["status"]
        token, expiry = status.get("token") or "", status.get("expirationTimestamp")
        tls = access.tls
        if certificate := status.get("clientCertificateData"):
            tls = replace(tls, certificate=certificate.encode(), key=status["clientKeyData"].encode())
        expires_at = datetime.fromisoformat(expiry).timestamp() - _RENEW_EARLY_SECONDS if expiry else math.inf
        if token or certificate:
            return replace(access, token=token.strip(), tls=tls, expires_at=expires_at)
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise DeniedError(f"{subject} printed no ExecCredential with a token or a certificate")


def _run(plugin: ExecPlugin, subject: str) -> bytes:
    spec = {"interactive": False, **({"cluster": plugin.cluster} if plugin.cluster else {})}
    request = json.dumps(
        {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}, default=str
    )
    try:
        return subprocess.run(
            plugin.argv,
            env={**os.environ, **plugin.environment, "KUBERNETES_EXEC_INFO": request},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # it may quote a secret
            timeout=_TIMEOUT_SECONDS,
            check=True,
        ).stdout
    except subprocess.TimeoutExpired:
        raise TransientError(f"{subject} gave no answer in {_TIMEOUT_SECONDS} s") from None
    except subprocess.CalledProcessError as error:
        raise DeniedError(f"{subject} exited with {error.returncode}; run it by hand to see why") from None
    except (OSError, ValueError):
        raise DeniedError(f"{subject} cannot be run; install it, or correct exec.command") from None
