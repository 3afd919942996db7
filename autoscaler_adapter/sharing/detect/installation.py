"""One installed copy of a sharing system."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from autoscaler_adapter.model.cluster import ConfigMap, DaemonSet
from autoscaler_adapter.model.sharing import SharingMode
from autoscaler_adapter.sharing.detect.components import unmet_selectors
from autoscaler_adapter.sharing.detect.documents import describe


@dataclass(frozen=True)
class Installation(ABC):
    """One installed sharing system, known by its ConfigMap, its device plugin, or both."""

    config_map: ConfigMap | None
    plugin: DaemonSet | None

    system: ClassVar[str]
    modes: ClassVar[frozenset[SharingMode]]

    @abstractmethod
    def settings(self, labels: Mapping[str, str]) -> dict[str, object]:
        """Returns the settings and `mode` of a node with these labels. Raises UnresolvedPoolError."""

    def reaches(self, labels: Mapping[str, str]) -> bool:
        return self.plugin is None or not unmet_selectors(self.plugin, labels)

    def __str__(self) -> str:
        if self.config_map:
            return f"{self.system} ({describe(self.config_map)})"
        return f"{self.system} (DaemonSet {self.plugin.pod.key})" if self.plugin else self.system


def mounts(workload: DaemonSet, config_map: ConfigMap) -> bool:
    """Returns whether the workload mounts the ConfigMap."""
    return workload.pod.namespace == config_map.namespace and config_map.name in workload.config_maps
