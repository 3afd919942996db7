"""Sharing settings, layered: defaults, what was detected, Config, `--sharing`, the pool's own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from autoscaler_adapter.errors import UnresolvedPoolError
from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.sharing import SharingMode, SharingOverrides, SharingSettings
from autoscaler_adapter.sharing.detect import Detected
from autoscaler_adapter.templates.draft import CONFIG, DEFAULT, Draft


@dataclass(frozen=True, slots=True)
class SharingLayers:
    detected: Detected = field(default_factory=Detected)
    config: SharingOverrides = EMPTY
    option: SharingMode | None = None
    unread: str = ""
    """Why the cluster's sharing objects have never been read, if so."""

    def cluster_wide(self) -> SharingSettings:
        return _layered(self.detected.cluster_wide(), self._chosen(EMPTY))

    def for_pool(self, draft: Draft, labels: Mapping[str, str]) -> SharingSettings:
        """For a pool with cards. Raises UnresolvedPoolError where they cannot be told."""
        chosen = self._chosen(draft.config.sharing)
        mode = SharingMode(str(chosen.get("mode", SharingMode.AUTO)))
        found = EMPTY if mode is SharingMode.NONE else self.detected.for_pool(labels, mode)
        if self.unread and not found and mode is not SharingMode.NONE:
            if mode is SharingMode.AUTO:
                raise UnresolvedPoolError(
                    f"its sharing cannot be detected: {self.unread}; set sharing.mode in Config"
                )
            draft.warn("sharing-not-read", f"only Config's sharing settings are used: {self.unread}")
        if mode is SharingMode.AUTO:
            draft.origins["sharing"] = "detected" if found else f"{DEFAULT}: no sharing system was found"
        else:
            named_by = "--sharing" if self.option and "mode" not in draft.config.sharing else CONFIG
            draft.origins["sharing"] = named_by + (
                ", with detected settings" if found.get("mode") == mode else ""
            )
        return _layered(found, chosen)

    def _chosen(self, own: SharingOverrides) -> SharingOverrides:
        return {**self.config, **({"mode": self.option} if self.option else {}), **own}


def _layered(detected: SharingOverrides, chosen: SharingOverrides) -> SharingSettings:
    found = detected.get("mode", SharingMode.NONE)
    mode = chosen.get("mode", SharingMode.AUTO)
    mode = found if mode == SharingMode.AUTO else mode
    settings: dict[str, Any] = {**(detected if mode == found else {}), **chosen, "mode": mode}
    return SharingSettings(**settings)
