"""Config's `sharing` section, which takes each sharing system's own key names."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from autoscaler_adapter.model.devices import Attributes, Version
from autoscaler_adapter.model.fields import Count, Strict, from_text, qualified_name, whole
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.mig_profiles import BALANCED, parse_device_filter, parse_profile, resource_of
from autoscaler_adapter.model.names import GPU
from autoscaler_adapter.model.sharing import MigLayout, SharingMode, SharingOverrides
from autoscaler_adapter.model.text import shown, suggestion
from autoscaler_adapter.quantity import MAX_INT32

_GPU_POLICIES = ("binpack", "spread", "mutex", "numa", "topology-aware")


def extended_resource(text: str) -> str:
    """Returns the text if it names an extended resource, and raises ValueError if not."""
    if "/" not in qualified_name(text):
        raise ValueError(f"{shown(text)} has no domain; write a name such as example.com/{text}")
    return text


def _version(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"v?([0-9]{1,3})\.([0-9]{1,3})(\.[0-9]+\S*)?", text.strip())
    if not match:
        raise ValueError(f'{shown(text)} is not a version; write one such as "2.10"')
    # Tools that rewrite YAML turn an unquoted 2.10 into 2.1, and HAMi has no such release.
    if (version := (int(match[1]), int(match[2]))) < (2, 3) and not (1, 8) <= version < (2, 0):
        raise ValueError(f'HAMi {text} is not supported; if you meant 2.10, write it in quotes: "2.10"')
    return version


def _profile(text: str) -> str:
    name = text.removeprefix("nvidia.com/").removeprefix("mig-")
    profile = parse_profile(name)
    if name != BALANCED and not profile:
        raise ValueError(f"{shown(text)} is not a MIG profile; write one such as 1g.10gb, or {BALANCED}")
    return profile.name if profile else name


def _replicated_resource(text: str) -> str:
    name = text.removeprefix("nvidia.com/")
    if name == "gpu":
        return GPU
    if profile := parse_profile(name.removeprefix("mig-")):
        return resource_of(profile.name)
    raise ValueError(
        f"{shown(text)} is not a resource of the device plugin; write gpu, or one such as mig-1g.10gb"
    )


def _scheduler_name(text: str) -> str:
    if not re.fullmatch("[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", text):
        raise ValueError(f"{shown(text)} is not a scheduler's name; write it as in a pod's schedulerName")
    return text


def _gpu_policy(text: str) -> str:
    policies = [policy.strip() for policy in text.split(",")]
    for policy in policies:
        if policy not in _GPU_POLICIES:
            raise ValueError(f"{shown(policy)} is not a policy; {suggestion(policy, _GPU_POLICIES)}")
    return ",".join(policies)


def _shares(text: str) -> str:
    if not re.fullmatch("disabled|memory|unlimited|[1-9][0-9]{0,5}", text):
        raise ValueError(
            f"{shown(text)} is not a policy; write disabled, memory, unlimited or a number of shares"
        )
    return text


def _attributes(given: dict[str, bool | int | str]) -> Attributes:
    """The drivers give these attributes as versions, which YAML cannot tell from text."""
    versions = ("driverVersion", "cudaDriverVersion", "cudaComputeCapability")
    attributes: dict[str, bool | int | str | Version] = dict(given)
    for name, value in given.items():
        if name.rpartition("/")[2] in versions:
            if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){2}", str(value)):
                raise ValueError(f"{name} is not a version of three numbers; write one such as 580.65.6")
            attributes[name] = Version(".".join(str(int(part)) for part in str(value).split(".")))
    return FrozenMap(attributes)


_ResourceName = Annotated[str, AfterValidator(extended_resource)]
_Profile = Annotated[str, AfterValidator(_profile)]
_Scaling = Annotated[float, Field(ge=0.01, le=1000, allow_inf_nan=False)]
_Slots = Annotated[int, whole(1, 100_000)]
_Factor = Annotated[int, whole(-MAX_INT32), AfterValidator(lambda factor: max(factor, 1))]
_Profiles = dict[_Profile, Annotated[int, whole(1, 7)] | None]


class LayoutSection(Strict):
    """How some of a node's cards are cut."""

    devices: list[Annotated[int, whole(0, 4095)]] | None = None
    """The cards' indexes. Unset is all."""
    device_filter: list[Annotated[str, AfterValidator(parse_device_filter)]] | None = None
    """Only cards with one of these PCI ids, such as "0x20B010DE"."""
    profiles: _Profiles | None = None
    """The instances of each profile on one card. Unset leaves the cards whole, and {} gives them none."""

    def layout(self) -> MigLayout:
        profiles = None if self.profiles is None else FrozenMap(self.profiles)
        devices = None if self.devices is None else tuple(self.devices)
        return MigLayout(profiles, devices, tuple(self.device_filter or ()))


class SharingSection(Strict):
    """How cards are shared. A mode ignores the keys of the others."""

    mode: SharingMode | None = None
    """auto detects the sharing system, and is none where it finds none."""
    device_split_count: _Slots | None = None
    """HAMi, Volcano: the most containers on one card."""
    device_memory_scaling: _Scaling | None = None
    """HAMi: the factor by which a card's memory is oversubscribed."""
    device_core_scaling: _Scaling | None = None
    """HAMi, Volcano: the factor by which a card's compute is oversubscribed."""
    resource_count_name: _ResourceName | None = None
    """HAMi, Volcano: the resource for the number of cards, if renamed."""
    resource_memory_name: _ResourceName | None = None
    """HAMi, Volcano: the resource for memory, if renamed."""
    resource_memory_percentage_name: _ResourceName | None = None
    """HAMi, Volcano: the resource for a percentage of memory, if renamed."""
    resource_core_name: _ResourceName | None = None
    """HAMi, Volcano: the resource for compute, if renamed."""
    resource_priority_name: _ResourceName | None = None
    """HAMi: the resource for priority, if renamed."""
    node_scheduler_policy: Literal["binpack", "spread"] | None = None
    """HAMi, Volcano, KAI: how the scheduler chooses a node."""
    gpu_scheduler_policy: Annotated[str, AfterValidator(_gpu_policy)] | None = None
    """HAMi, Volcano, KAI: how the scheduler chooses a card."""
    scheduler_name: Annotated[str, AfterValidator(_scheduler_name)] | None = None
    """HAMi, Volcano, KAI: the scheduler's name, if it is not hami-scheduler, volcano or kai-scheduler."""
    version: Annotated[tuple[int, int], from_text(_version, type=["string", "number"])] | None = None
    """HAMi's version, such as "2.8", or that of Volcano's scheduler, such as "1.14"."""
    memory_factor: _Factor | None = None
    """HAMi: the MiB in one unit of the memory resource."""
    default_memory: Count | None = None
    """HAMi: the MiB of a container that asks for no memory. 0 is the whole card."""
    default_cores: Annotated[int, whole(0, 100)] | None = None
    """HAMi: the compute of a container that asks for none."""
    default_gpu_num: Count | None = Field(default=None, alias="defaultGPUNum")
    """HAMi: the cards of a container that asks only for memory or compute."""
    gpu_memory_factor: _Factor | None = None
    """Volcano: the MiB in one unit of the memory resource."""
    replicas: _Slots | None = None
    """Time-slicing, MPS, MIG: the replicas of each card or instance."""
    rename_by_default: bool | None = None
    """Time-slicing, MPS, MIG: shared resources end in .shared."""
    fail_requests_greater_than_one: bool | None = None
    """Time-slicing, MPS, MIG: a container may ask for one replica only."""
    mig_strategy: Literal["none", "single", "mixed"] | None = None
    """MIG: how instances are advertised."""
    profile: _Profile | None = None
    """MIG: fills each card with this profile."""
    profiles: _Profiles | None = None
    """MIG: the instances of each profile on one card."""
    layouts: list[LayoutSection] | None = None
    """MIG: in place of profiles, where cards differ. A card that no entry names stays whole."""
    replicas_by_resource: dict[Annotated[str, AfterValidator(_replicated_resource)], _Slots] | None = None
    """MIG: in place of replicas for these resources."""
    vgpu_enable: bool | None = None
    """Volcano: its scheduler has deviceshare.VGPUEnable."""
    driver: Literal["gpu.nvidia.com", "hami-core-gpu.project-hami.io"] | None = None
    """DRA: the driver that lists the cards."""
    consumable_shares: Annotated[str, from_text(_shares, type=["string", "integer"])] | None = None
    """DRA, NVIDIA's driver: disabled, memory, unlimited, or a number of shares."""
    dynamic_mig: bool | None = None
    """DRA, NVIDIA's driver: it has the feature gate DynamicMIG."""
    device_attributes: Annotated[dict[str, bool | int | str], AfterValidator(_attributes)] | None = None
    """DRA: attributes that a card's model does not tell, such as driverVersion."""

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.profile and self.profiles:
            raise ValueError("has both profile and profiles; keep one")
        if self.layouts and (self.profile or self.profiles):
            raise ValueError("has both layouts and a profile for every card; keep one")
        if self.mode is SharingMode.HAMI and self.version and self.version < (2, 0):
            raise ValueError('has a version that is not HAMi\'s; write one such as "2.10"')
        names = [name for key, name in self if key.startswith("resource_") and name]
        if len(set(names)) < len(names):
            raise ValueError("gives two resources the same name; rename one")
        return self

    def overrides(self) -> SharingOverrides:
        given = {
            key: value
            for key, value in self
            if value is not None and key not in ("profile", "profiles", "layouts")
        }
        if profiles := ({self.profile: None} if self.profile else self.profiles):
            given["profiles"] = FrozenMap(profiles)
        if self.layouts:
            given["layouts"] = tuple(each.layout() for each in self.layouts)
        if self.replicas_by_resource is not None:
            given["replicas_by_resource"] = FrozenMap(self.replicas_by_resource)
        if self.version and self.version < (2, 0):
            given["volcano_version"] = given.pop("version")
        return FrozenMap(given)
