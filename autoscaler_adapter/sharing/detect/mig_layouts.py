"""The MIG layout that a node asks NVIDIA's MIG manager for, by a label."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import Field

from autoscaler_adapter.errors import UnresolvedPoolError
from autoscaler_adapter.model.cluster import ConfigMap
from autoscaler_adapter.model.frozen import EMPTY, FrozenMap
from autoscaler_adapter.sharing.detect.documents import Section, describe, read
from autoscaler_adapter.sharing.mig_profiles import BALANCED, parse_profile

MIG_CONFIG_LABEL = "nvidia.com/mig.config"

LAYOUTS_KEY = "config.yaml"
_FIX = "set the pool's sharing.mode and sharing.profiles in Config"


class _Rule(Section):
    devices: object = "all"
    enabled: bool = Field(False, alias="mig-enabled")
    profiles: dict[str, Annotated[int, Field(ge=0, le=7)]] = Field({}, alias="mig-devices")


class _LayoutFile(Section):
    layouts: dict[str, tuple[_Rule, ...]] = Field({}, alias="mig-configs")


def find_layouts(config_maps: Sequence[ConfigMap]) -> tuple[ConfigMap, ...]:
    """Returns the MIG manager's ConfigMaps, the user's own before the GPU operator's."""
    found = [
        config_map for config_map in config_maps if "mig-configs" in config_map.data.get(LAYOUTS_KEY, "")
    ]
    return tuple(sorted(found, key=lambda config_map: config_map.name == "default-mig-parted-config"))


def layout_of(labels: Mapping[str, str], config_maps: Sequence[ConfigMap]) -> Mapping[str, int | None]:
    """Returns the instances of each MIG profile on one card, or nothing for whole cards."""
    name = labels.get(MIG_CONFIG_LABEL, "")
    if name in ("", "all-disabled"):
        return EMPTY
    standard = name if name == BALANCED else name.removeprefix("all-")
    is_standard = name == BALANCED or (name.startswith("all-") and parse_profile(standard) is not None)
    for config_map in config_maps:
        rules = read(config_map, LAYOUTS_KEY, _LayoutFile).layouts.get(name, ())
        layouts = {_profiles(rule) for rule in rules}
        if len(layouts) == 1 and all(rule.devices == "all" for rule in rules):
            return layouts.pop()
        if rules and not is_standard:
            raise UnresolvedPoolError(
                f"the MIG layout {name} of {describe(config_map)} differs from card to card; {_FIX}"
            )
    if not is_standard:
        raise UnresolvedPoolError(
            f"its label {MIG_CONFIG_LABEL}={name} names no standard layout; pass the MIG manager's "
            f"ConfigMap with -f, or {_FIX}"
        )
    return FrozenMap({standard: None})


def _profiles(rule: _Rule) -> FrozenMap[int | None]:
    return FrozenMap({name: count for name, count in rule.profiles.items() if count and rule.enabled})
