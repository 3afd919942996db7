"""What a group says about its nodes, in the notation of the autoscaler's own providers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.pool import PoolSpec, ScalingOptions
from autoscaler_adapter.model.providers import DISK_DRIVERS
from autoscaler_adapter.model.storage import REGION_LABEL, ZONE_LABEL, ZONE_SEPARATOR
from autoscaler_adapter.model.taints import Taint
from autoscaler_adapter.quantity import parse_amount, parse_boolean, parse_duration

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def _share(text: str) -> float:
    try:
        if 0 <= (share := float(text)) <= 1:
            return share
    except ValueError:
        pass
    raise ValueError("write a number from 0 to 1")


_OPTIONS: Mapping[str, tuple[str, Callable[[str], Any]]] = {
    "scaledownutilizationthreshold": ("utilization_threshold", _share),
    "scaledowngpuutilizationthreshold": ("gpu_utilization_threshold", _share),
    "scaledownunneededtime": ("unneeded_seconds", parse_duration),
    "scaledownunreadytime": ("unready_seconds", parse_duration),
    "maxnodeprovisiontime": ("provision_seconds", parse_duration),
    "ignoredaemonsetsutilization": ("ignore_daemon_sets", lambda text: parse_boolean(text.lower())),
}


class Hints:
    """A group's node-template labels, taints, resources and options. A malformed one is skipped."""

    def __init__(self) -> None:
        self.labels: dict[str, str] = {}
        self.resources: dict[str, int] = {}
        self.warnings: list[str] = []
        self.risks: list[str] = []
        """What may go wrong with a group that is served all the same. `check` reports these too."""
        self._reserved: dict[str, int] = {}
        self._taints: dict[tuple[str, str], Taint] = {}
        self._options = ScalingOptions()

    def add_label(self, key: str, value: str) -> None:
        self.labels[key] = value

    def add_zones(self, cloud: str, zones: Iterable[str]) -> None:
        """Records the zones in which the group launches machines."""
        self.labels[ZONE_LABEL] = self.labels[DISK_DRIVERS[cloud].topology_key] = ZONE_SEPARATOR.join(zones)

    def add_taint(self, key: str, value_and_effect: str) -> None:
        value, _, effect = value_and_effect.rpartition(":")
        if effect in _EFFECTS:
            self._taints[key, effect] = Taint(key, value, effect)
        else:
            self._skip("taint", key, f"write VALUE:EFFECT, with one of {', '.join(_EFFECTS)}")

    def add_resource(self, name: str, quantity: str) -> None:
        try:
            self.resources[name] = parse_amount(name, quantity)
        except ValueError as error:
            self._skip("resource", name, str(error))

    def add_reserved(self, name: str, quantity: str) -> None:
        try:
            self._reserved[name] = parse_amount(name, quantity)
        except ValueError as error:
            self._skip("reservation", name, str(error))

    def add_option(self, name: str, text: str) -> None:
        if name not in _OPTIONS:
            self._skip("option", name, f"write one of {', '.join(_OPTIONS)}")
            return
        field, parse = _OPTIONS[name]
        try:
            self._options = replace(self._options, **{field: parse(text)})
        except ValueError as error:
            self._skip("option", name, str(error))

    def applied_to(self, spec: PoolSpec) -> PoolSpec:
        """Returns the spec with these hints, and with the labels that every cloud node gets."""
        usual = {
            "kubernetes.io/os": "linux",
            "node.kubernetes.io/instance-type": spec.instance_type,
            REGION_LABEL: spec.account.region,
            ZONE_LABEL: spec.account.zone,
        }
        return replace(
            spec,
            labels=FrozenMap({key: value for key, value in usual.items() if value} | self.labels),
            taints=tuple(self._taints.values()),
            resources=FrozenMap(self.resources),
            options=self._options,
            reserved=FrozenMap(self._reserved),
        )

    def _skip(self, kind: str, name: str, fix: str) -> None:
        self.warnings.append(f"skipping its {kind} {name!r}: {fix}")
