"""The variables that Claudie gave its own adapter."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from autoscaler_adapter.errors import InputError, Problem

_NAMES = {
    "PROJECT_NAME": "the InputManifest's namespace and name, as NAMESPACE-NAME",
    "CLUSTER_NAME": "the cluster's name in the InputManifest",
}
_MANAGER_PORT = "50055"
_ADAPTER_PORT = "50000"
# Kubernetes sets NAME_PORT to this in every pod, for each Service of its namespace.
_SERVICE_LINK = re.compile(r"tcp://(.+):([0-9]+)")
_HOST = re.compile(r"[\w.-]+|\[?[0-9a-fA-F]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*\]?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Settings:
    """Which cluster to ask which manager about, and the port to serve on."""

    config: str
    cluster: str
    manager_address: str
    adapter_port: int


def read_settings(environ: Mapping[str, str]) -> Settings | None:
    """Returns the settings, or None if too few variables are set: many shells use one of these names."""
    config, cluster, host, manager_port, adapter_port = (
        environ.get(name, "").strip()
        for name in (*_NAMES, "MANAGER_HOSTNAME", "MANAGER_PORT", "ADAPTER_PORT")
    )
    if _SERVICE_LINK.fullmatch(adapter_port):
        adapter_port = ""
    if not (config and cluster and manager_port) and not ((config or cluster) and (host or adapter_port)):
        return None
    for name, value in zip(_NAMES, (config, cluster), strict=True):
        if not value:
            raise _bad(name, f"Claudie's other variables are set; set this one to {_NAMES[name]}")
    if link := _SERVICE_LINK.fullmatch(manager_port):
        host, manager_port = host or link[1], link[2]
    return Settings(
        config,
        cluster,
        f"{_host(host or 'localhost')}:{_port('MANAGER_PORT', manager_port or _MANAGER_PORT)}",
        _port("ADAPTER_PORT", adapter_port or _ADAPTER_PORT),
    )


def _host(text: str) -> str:
    if not _HOST.fullmatch(text):
        raise _bad("MANAGER_HOSTNAME", "write a host's name or address alone, such as manager")
    return f"[{text.strip('[]')}]" if ":" in text else text


def _port(name: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or not 0 < int(text) < 2**16:
        raise _bad(name, f"{text[:40]!r} is not a port; write a number from 1 to 65535")
    return int(text)


def _bad(name: str, message: str) -> InputError:
    return InputError([Problem("environment", None, name, message)])
