"""NVIDIA's device plugin, whose configuration and MIG layout each node picks by a label."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from autoscaler_adapter.errors import UnresolvedPoolError
from autoscaler_adapter.model.cluster import ConfigMap, DaemonSet
from autoscaler_adapter.model.names import GPU
from autoscaler_adapter.model.sharing import SharingMode
from autoscaler_adapter.quantity import MAX_INT32
from autoscaler_adapter.sharing.detect.components import Role, having_role, options_of
from autoscaler_adapter.sharing.detect.documents import (
    FROM_CLUSTER,
    Installation,
    Section,
    describe,
    mounts,
    read,
)
from autoscaler_adapter.sharing.detect.mig_layouts import MIG_CONFIG_LABEL, find_layouts, layout_of
from autoscaler_adapter.sharing.mig_profiles import BALANCED, resource_of

CONFIG_LABEL = "nvidia.com/device-plugin.config"

_CONFIG_MARK = re.compile(
    r"""\b(?:timeSlicing|migStrategy)["']?\s*:|\bmps["']?\s*:(?=[\s\S]{0,400}\breplicas\b)"""
)


class _Resource(Section):
    name: str
    replicas: Annotated[int, Field(ge=1, le=MAX_INT32)]


class _Replicated(Section):
    rename_by_default: bool = False
    fail_requests_greater_than_one: bool | None = None
    resources: tuple[_Resource, ...] = ()

    def replicas_of(self, resource: str) -> int:
        """The plugin lets a name go without its prefix."""
        names = (resource, resource.removeprefix("nvidia.com/"))
        return next((each.replicas for each in self.resources if each.name in names), 1)


class _Mps(_Replicated):
    fail_requests_greater_than_one: bool | None = True


class _Sharing(Section):
    time_slicing: _Replicated = _Replicated()
    mps: _Mps | None = None


class _Flags(Section):
    mig_strategy: Literal["none", "single", "mixed"] | None = None


class _PluginFile(Section):
    flags: _Flags = _Flags()
    sharing: _Sharing = _Sharing()


@dataclass(frozen=True)
class NvidiaInstallation(Installation):
    """An installation of NVIDIA's device plugin."""

    layouts: tuple[ConfigMap, ...] = ()

    system = "NVIDIA's device plugin"
    modes = frozenset({SharingMode.NONE, SharingMode.TIME_SLICING, SharingMode.MPS, SharingMode.MIG})

    def settings(self, labels: Mapping[str, str]) -> dict[str, object]:
        file = self._file(labels)
        strategy = self._mig_strategy(file, labels)
        profiles = layout_of(labels, self.layouts)
        found: dict[str, object] = {"mig_strategy": strategy} if strategy in ("single", "mixed") else {}
        shared = [GPU]
        if profiles:
            if strategy == "none":
                raise UnresolvedPoolError(
                    f"its label {MIG_CONFIG_LABEL} partitions the cards, but {self} has migStrategy none "
                    "and would advertise no instance; set the plugin's migStrategy to single or mixed"
                )
            # Where the strategy cannot be seen, several profiles leave one that works.
            if strategy == "mixed" or (not strategy and (len(profiles) > 1 or BALANCED in profiles)):
                found["mig_strategy"] = "mixed"
                shared = list(map(resource_of, profiles))
            found["profiles"] = profiles

        replicated = file.sharing.mps or file.sharing.time_slicing
        replicas = self._replicas(replicated, shared)
        mode = SharingMode.MPS if file.sharing.mps else SharingMode.TIME_SLICING
        found["mode"] = SharingMode.MIG if profiles else mode if replicas > 1 else SharingMode.NONE
        if replicas > 1:
            if profiles and file.sharing.mps:
                raise UnresolvedPoolError(
                    f"{self} sets MPS, which does not work on the MIG instances that {MIG_CONFIG_LABEL} "
                    f"asks for; label the pool {CONFIG_LABEL} with a configuration that has no MPS"
                )
            found["replicas"] = replicas
            found |= replicated.model_dump(exclude={"resources"}, exclude_none=True)
        return found

    def _replicas(self, replicated: _Replicated, resources: Sequence[str]) -> int:
        if resources == [resource_of(BALANCED)]:
            # Which profiles these are depends on the card, which is not known here.
            counts = {each.replicas for each in replicated.resources if "mig-" in each.name} or {1}
        else:
            counts = set(map(replicated.replicas_of, resources))
        if len(counts) > 1:
            raise UnresolvedPoolError(
                f"{self} gives the pool's MIG profiles different numbers of replicas, and a pool has one; "
                "make them equal, or set the pool's sharing.mode in Config"
            )
        return counts.pop()

    def _mig_strategy(self, file: _PluginFile, labels: Mapping[str, str]) -> str | None:
        """The plugin's environment beats its file, and with neither it is `none`."""
        options = options_of(self.plugin)
        if options is not None:
            return options.get("mig-strategy") or file.flags.mig_strategy or "none"
        return file.flags.mig_strategy or labels.get("nvidia.com/mig.strategy")

    def _file(self, labels: Mapping[str, str]) -> _PluginFile:
        if self.config_map is None:
            return _PluginFile()
        key = labels.get(CONFIG_LABEL) or self._default_key(self.config_map)
        if key == "":
            return _PluginFile()
        if key is None or key not in self.config_map.data:
            fault = "does not say which is the default" if key is None else f"has none named {key}"
            raise UnresolvedPoolError(
                f"{describe(self.config_map)} holds the configurations {', '.join(self.config_map.data)} "
                f"and {fault}; label the pool {CONFIG_LABEL} with one, or set its sharing.mode in Config"
            )
        return read(self.config_map, key, _PluginFile)

    def _default_key(self, config_map: ConfigMap) -> str | None:
        """As the plugin's config-manager picks it. Empty is no configuration, and None is unknown."""
        options = options_of(self.plugin) or {}
        if options.get("default-config"):
            return options["default-config"]
        for fallback in options.get("fallback-strategies", "named,single").split(","):
            if fallback == "named" and "default" in config_map.data:
                return "default"
            if fallback == "single" and len(config_map.data) == 1:
                return next(iter(config_map.data))
            if fallback == "empty":
                return ""
        named = options.get("config-file", "").rpartition("/")[2]
        return named if named in config_map.data else None


def is_plugin_config(config_map: ConfigMap) -> bool:
    """Returns whether the ConfigMap configures NVIDIA's device plugin."""
    return any(_CONFIG_MARK.search(text) for text in config_map.data.values())


def find_nvidia(config_maps: Sequence[ConfigMap], workloads: Sequence[DaemonSet]) -> Iterator[Installation]:
    """Yields the installations of NVIDIA's device plugin."""
    configs = list(filter(is_plugin_config, config_maps))
    layouts = find_layouts(config_maps)
    plugins = having_role(workloads, Role.NVIDIA_PLUGIN)
    if not plugins:
        yield from (NvidiaInstallation(config, None, layouts) for config in configs)
    in_use = [config for config in configs if any(mounts(plugin, config) for plugin in plugins)]
    # One that lies unmounted in the cluster has no effect. One in a file is what the user means to run.
    intended = [] if in_use else [config for config in configs if config.origin != FROM_CLUSTER]
    for plugin in plugins:
        mounted = [config for config in in_use if mounts(plugin, config)]
        yield from (NvidiaInstallation(config, plugin, layouts) for config in mounted)
        if not mounted and not intended:
            yield NvidiaInstallation(None, plugin, layouts)
    if plugins:
        yield from (NvidiaInstallation(config, None, layouts) for config in intended)
