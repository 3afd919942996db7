"""Tells from a trace's requests which sharing mode the pools need, where nothing else gives them one."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from autoscaler_adapter.model.devices import HAMI_DRIVER, ExactRequest
from autoscaler_adapter.model.frozen import EMPTY, FrozenMap
from autoscaler_adapter.model.names import GPU
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.model.sharing import SharingMode, SharingOverrides, SharingSettings
from autoscaler_adapter.model.trace import Needs, TracePod
from autoscaler_adapter.sharing.dra.selectors import required_value
from autoscaler_adapter.sharing.modes import sharing_for
from autoscaler_adapter.templates.draft import DEFAULT

SHARED_RESOURCES = {
    name: mode
    for mode in (SharingMode.HAMI, SharingMode.VOLCANO)
    for name in sharing_for(SharingSettings(mode)).resource_names - {GPU}
}
"""The resources that, under their default names, only one mode has."""


class Hint(NamedTuple):
    """A request that whole cards cannot serve, and the sharing that can."""

    request: str
    modes: tuple[SharingMode, ...]
    settings: SharingOverrides = EMPTY
    """The settings besides the mode that the request shows."""
    untold: str = ""
    """The key of Config's `sharing` that the mode needs, and that a trace does not show."""

    def advice(self) -> str:
        keys = " or ".join(self.modes) + (f", with sharing.{self.untold}" if self.untold else "")
        return f"{self.request} needs sharing.mode {keys}"


def without_mode(pools: Iterable[Pool]) -> list[Pool]:
    """Returns the GPU pools whose mode was neither set nor detected."""
    return [pool for pool in pools if pool.gpus and pool.origins.get("sharing", "").startswith(DEFAULT)]


def unmet_hints(trace: Iterable[TracePod], pools: Sequence[Pool]) -> list[Hint]:
    """Returns the trace's hints at modes that no pool has. There are none if each pool's mode is known."""
    if not without_mode(pools):
        return []
    present = {pool.sharing.mode for pool in pools}
    hints = {hint for needs in {row.needs for row in trace} for hint in _hints(needs)}
    return sorted((hint for hint in hints if present.isdisjoint(hint.modes)), key=Hint.advice)


def plain_settings(hints: Sequence[Hint]) -> SharingOverrides | None:
    """Returns the settings that the hints agree on, or None if they leave something open."""
    if len({(hint.modes, hint.settings.get("driver")) for hint in hints}) != 1 or any(
        h.untold for h in hints
    ):
        return None
    return FrozenMap(
        {"mode": hints[0].modes[0], **{k: v for hint in hints for k, v in hint.settings.items()}}
    )


def _hints(needs: Needs) -> Iterator[Hint]:
    for name in needs.requests:
        if name in SHARED_RESOURCES:
            yield Hint(name, (SHARED_RESOURCES[name],))
        elif name.startswith("nvidia.com/mig-"):
            yield Hint(name, (SharingMode.MIG,), untold="profiles")
        elif name == f"{GPU}.shared":
            modes = SharingMode.TIME_SLICING, SharingMode.MPS
            yield Hint(name, modes, untold="replicas and renameByDefault")
    yield from (Hint(key, (SharingMode.KAI,)) for key in needs.annotations)
    if needs.claim:
        yield from (_device_hint(options[0]) for options in needs.claim.requests)


def _device_hint(request: ExactRequest) -> Hint:
    hint = Hint(f"a claim on {request.device_class}", (SharingMode.DRA,))
    if required_value(request.selectors, "driver") == HAMI_DRIVER:
        return hint._replace(settings=FrozenMap(driver=HAMI_DRIVER))
    if required_value(request.selectors, "type") == "mig":
        return hint._replace(untold="profiles or dynamicMig")
    # NVIDIA's driver has several ways to share a card, and a request for capacity suits each.
    return hint._replace(untold="consumableShares") if request.capacity else hint
