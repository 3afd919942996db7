"""HAMi and Volcano, which share the format of `device-config.yaml`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from autoscaler_adapter.errors import UnresolvedPoolError
from autoscaler_adapter.model.cluster import ConfigMap, DaemonSet
from autoscaler_adapter.model.sharing import SharingMode
from autoscaler_adapter.quantity import MAX_INT32
from autoscaler_adapter.sharing.detect.components import Role, having_role, options_of
from autoscaler_adapter.sharing.detect.documents import Installation, Section, mounts, read

DEVICE_CONFIG_KEY = "device-config.yaml"
VOLCANO_CONFIG_MAP = "volcano-vgpu-device-config"
VOLCANO_SCHEDULER_KEY = "volcano-scheduler.conf"

_NVIDIA_SECTION = re.compile(r"""(?:^|[{,])\s{0,40}["']?nvidia["']?\s{0,9}:""", re.MULTILINE)
_VOLCANO_MARK = re.compile(r"^[^#\n]*volcano\.sh/vgpu-", re.MULTILINE)
_VOLCANO_POLICY = re.compile(r"""^[^#\n]*deviceshare\.SchedulePolicy["']?: *["']?(\w+)""", re.MULTILINE)
_HAMI_RELEASE = re.compile(r"(?:hami-)?v?2\.([0-9]{1,3})(?![0-9])")
_VOLCANO_FLAGS = {
    "device-split-count": "deviceSplitCount",
    "device-cores-scaling": "deviceCoreScaling",
    "gpu-memory-factor": "gpuMemoryFactor",
}

_Scaling = Annotated[float, Field(gt=0, le=1000)]
_Whole = Annotated[int, Field(ge=0, le=MAX_INT32)]
_Factor = Annotated[int, Field(le=MAX_INT32)]


class _Common(Section):
    """Fields are named as in SharingSettings."""

    resource_count_name: str | None = None
    resource_memory_name: str | None = None
    resource_memory_percentage_name: str | None = None
    resource_core_name: str | None = None
    device_split_count: Annotated[int, Field(ge=1, le=MAX_INT32)] | None = None
    device_core_scaling: _Scaling | None = None


class _HamiKeys(_Common):
    resource_priority_name: str | None = None
    device_memory_scaling: _Scaling | None = None
    memory_factor: _Factor | None = None
    default_memory: _Whole | None = None
    default_cores: _Whole | None = None
    default_gpu_num: _Whole | None = Field(default=None, alias="defaultGPUNum")


class _VolcanoKeys(_Common):
    gpu_memory_factor: _Factor | None = None


class _HamiFile(Section):
    nvidia: _HamiKeys = _HamiKeys()


class _VolcanoFile(Section):
    nvidia: _VolcanoKeys = _VolcanoKeys()


def _as_settings(keys: _Common) -> dict[str, object]:
    found = keys.model_dump(exclude_none=True)
    return {name: max(value, 1) if name.endswith("_factor") else value for name, value in found.items()}


@dataclass(frozen=True)
class HamiInstallation(Installation):
    """An installation of HAMi."""

    scheduler: DaemonSet | None = None

    system = "HAMi"
    modes = frozenset({SharingMode.HAMI})

    def settings(self, labels: Mapping[str, str]) -> dict[str, object]:
        found: dict[str, object] = {"mode": SharingMode.HAMI}
        if self.config_map:
            found |= _as_settings(read(self.config_map, device_key(self.config_map), _HamiFile).nvidia)
        if release := next(filter(None, map(_HAMI_RELEASE.match, self._version_texts())), None):
            found["version"] = (2, int(release[1]))
        options = options_of(self.scheduler) or {}
        for flag in ("node-scheduler-policy", "gpu-scheduler-policy"):
            if options.get(flag):
                found[flag.replace("-", "_")] = options[flag]
        return found

    def _version_texts(self) -> Iterator[str]:
        """The image first: Helm's values can set another than the chart's."""
        for workload in filter(None, (self.scheduler, self.plugin)):
            for container in workload.pod.spec.containers:
                repository, _, tag = container.image.partition("@")[0].rpartition("/")[2].partition(":")
                if repository == "hami":
                    yield tag
        for label in ("app.kubernetes.io/version", "helm.sh/chart"):
            yield self.config_map.labels.get(label, "") if self.config_map else ""


@dataclass(frozen=True)
class VolcanoInstallation(Installation):
    """An installation of Volcano's vGPU device plugin."""

    policy: str | None = None

    system = "Volcano"
    modes = frozenset({SharingMode.VOLCANO})

    def settings(self, labels: Mapping[str, str]) -> dict[str, object]:
        found: dict[str, object] = {"mode": SharingMode.VOLCANO}
        if self.config_map:
            found |= _as_settings(read(self.config_map, device_key(self.config_map), _VolcanoFile).nvidia)
        if self.policy:
            found |= {"node_scheduler_policy": self.policy, "gpu_scheduler_policy": self.policy}
        options = options_of(self.plugin) or {}
        flags = {key: options[flag] for flag, key in _VOLCANO_FLAGS.items() if flag in options}
        try:
            return found | _as_settings(_VolcanoKeys.model_validate(flags))
        except ValueError:
            raise UnresolvedPoolError(
                f"{self}: one of its device plugin's flags ({', '.join(_VOLCANO_FLAGS)}) is not a usable "
                "number; correct it"
            ) from None


def device_key(config_map: ConfigMap) -> str:
    """Returns the key of the ConfigMap's HAMi or Volcano device configuration, or an empty string."""
    for key, text in config_map.data.items():
        known = key == DEVICE_CONFIG_KEY or "deviceSplitCount" in text or "resourceCountName" in text
        if known and _NVIDIA_SECTION.search(text):
            return key
    return ""


def _is_volcanos(config_map: ConfigMap) -> bool:
    if config_map.labels.get("app.kubernetes.io/component") == "hami-scheduler":
        return False
    text = config_map.data[device_key(config_map)]
    if config_map.name == VOLCANO_CONFIG_MAP or _VOLCANO_MARK.search(text):
        return True
    return "gpuMemoryFactor" in text and "hami" not in config_map.name


def _pairs(
    config_maps: Sequence[ConfigMap], plugins: Sequence[DaemonSet]
) -> Iterator[tuple[ConfigMap | None, DaemonSet | None]]:
    """Each plugin with the ConfigMap that it mounts, else with each: Volcano's reads its own by name."""
    if not plugins:
        yield from ((config_map, None) for config_map in config_maps)
    for plugin in plugins:
        mounted = [config_map for config_map in config_maps if mounts(plugin, config_map)]
        yield from ((config_map, plugin) for config_map in mounted or config_maps)
        if not config_maps:
            yield None, plugin


def find_vgpu(config_maps: Sequence[ConfigMap], workloads: Sequence[DaemonSet]) -> Iterator[Installation]:
    """Yields the installations of HAMi and Volcano."""
    device_configs = list(filter(device_key, config_maps))
    hamis = [config_map for config_map in device_configs if not _is_volcanos(config_map)]
    scheduler = next(iter(having_role(workloads, Role.HAMI_SCHEDULER)), None)
    for config_map, plugin in _pairs(hamis, having_role(workloads, Role.HAMI_PLUGIN)):
        yield HamiInstallation(config_map, plugin, scheduler)

    policies = _VOLCANO_POLICY.findall(
        "\n".join(each.data.get(VOLCANO_SCHEDULER_KEY, "") for each in config_maps)
    )
    policy = policies[0] if len(set(policies)) == 1 else None
    volcanos = list(filter(_is_volcanos, device_configs))
    for config_map, plugin in _pairs(volcanos, having_role(workloads, Role.VOLCANO_PLUGIN)):
        yield VolcanoInstallation(config_map, plugin, policy)
