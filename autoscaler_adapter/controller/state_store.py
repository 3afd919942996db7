"""Keeps, in one ConfigMap, the workloads that must get no second node after a restart."""

import json
import logging
import time
from collections.abc import Callable, Mapping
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
    """The state ConfigMap: the workloads with a pod that did not land, and until when that counts.

    Times are stored by the wall clock, and given and returned by `clock`.
    """

    def __init__(self, client: KubeClient, namespace: str, clock: Callable[[], float] = time.time) -> None:
        self.unread = False
        """Whether the last load failed. Until one succeeds, a save only adds."""
        self._clock = clock
        self._client = client
        self._namespace = namespace
        self._stored: Mapping[str, float] = {}
        self._log_once = LogOnce(log)

    def load(self) -> dict[str, float]:
        self.unread = False
        try:
            self._stored = self._decode(self._client.get(self._path(NAME)))
        except NotFoundError:
            self._stored = {}
        except AdapterError as error:
            self.unread = True
            self._log_once.log(f"cannot read what an earlier run remembered: {error}")
        return dict(self._stored)

    def save(self, did_not_land: Mapping[str, float]) -> None:
        latest = _latest(did_not_land)
        if latest == self._stored:
            return
        try:
            try:
                config_map = self._client.get(self._path(NAME))
            except NotFoundError:
                self._client.create(self._path(), {"metadata": {"name": NAME}, "data": self._encode(latest)})
            else:
                found = self._decode(config_map)
                data = self._encode(_latest(found | latest) if self.unread else latest)
                config_map["data"] = (config_map.get("data") or {}) | data
                self._client.put(self._path(NAME), config_map)
            self._stored = latest
        except AdapterError as error:
            self._log_once.log(f"a restart will forget which pods did not land: {error}")

    def _encode(self, did_not_land: Mapping[str, float]) -> dict[str, str]:
        ahead = self._wall_clock_ahead()
        by_wall_clock = {workload: until + ahead for workload, until in did_not_land.items()}
        return {_KEY: json.dumps({"version": _VERSION, "didNotLand": by_wall_clock})}

    def _wall_clock_ahead(self) -> int:
        return round(time.time() - self._clock())

    def _decode(self, config_map: dict[str, Any]) -> dict[str, float]:
        """Returns the stored state. It raises if unreadable, so a later release's is never overwritten."""
        text = (config_map.get("data") or {}).get(_KEY)
        if text is None:
            return {}
        try:
            state = json.loads(text)
            if state["version"] == _VERSION:
                ahead = self._wall_clock_ahead()
                return {workload: float(until) - ahead for workload, until in state["didNotLand"].items()}
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
            pass
        raise RefusedError(
            f"ConfigMap {self._namespace}/{NAME} is damaged or from a later release; delete it"
        )

    def _path(self, *name: str) -> str:
        return api_path("api", "v1", "namespaces", self._namespace, "configmaps", *name)


def _latest(did_not_land: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(did_not_land.items(), key=lambda entry: entry[1])[-_MOST_ENTRIES:])
