"""Keeps, in one ConfigMap, the workloads that must get no second node after a restart."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from autoscaler_adapter.background import LogOnce
from autoscaler_adapter.errors import AdapterError, NotFoundError, RefusedError
from autoscaler_adapter.kube.client import KubeClient, api_path
from autoscaler_adapter.kube.leader_election import NAME

log = logging.getLogger(__name__)

_KEY = "state.json"
_VERSION = 1
_MOST_ENTRIES = 2000  # A ConfigMap holds 1 MiB.


class StateStore:
    """The state ConfigMap: the workloads with a pod that did not land, and until when that counts."""

    def __init__(self, client: KubeClient, namespace: str) -> None:
        self._client = client
        self._namespace = namespace
        self._stored: Mapping[str, float] = {}
        self._log_once = LogOnce(log)

    def load(self) -> dict[str, float]:
        try:
            self._stored = self._decode(self._client.get(self._path(NAME)))
        except NotFoundError:
            self._stored = {}
        except AdapterError as error:
            self._log_once.log(f"cannot read what an earlier run remembered: {error}")
        return dict(self._stored)

    def save(self, did_not_land: Mapping[str, float]) -> None:
        latest = {
            key: did_not_land[key]
            for key in sorted(did_not_land, key=did_not_land.__getitem__)[-_MOST_ENTRIES:]
        }
        if latest == self._stored:
            return
        data = {_KEY: json.dumps({"version": _VERSION, "didNotLand": latest})}
        try:
            try:
                config_map = self._client.get(self._path(NAME))
            except NotFoundError:
                self._client.create(self._path(), {"metadata": {"name": NAME}, "data": data})
            else:
                self._decode(config_map)
                config_map["data"] = (config_map.get("data") or {}) | data
                self._client.put(self._path(NAME), config_map)
            self._stored = latest
        except AdapterError as error:
            self._log_once.log(f"a restart will forget which pods did not land: {error}")

    def _decode(self, config_map: dict[str, Any]) -> dict[str, float]:
        """Returns the stored state. It raises if unreadable, so a later release's is never overwritten."""
        text = (config_map.get("data") or {}).get(_KEY)
        if text is None:
            return {}
        try:
            state = json.loads(text)
            if state["version"] == _VERSION:
                return {workload: float(until) for workload, until in state["didNotLand"].items()}
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
            pass
        raise RefusedError(
            f"ConfigMap {self._namespace}/{NAME} is damaged or from a later release; delete it"
        )

    def _path(self, *name: str) -> str:
        return api_path("api", "v1", "namespaces", self._namespace, "configmaps", *name)
