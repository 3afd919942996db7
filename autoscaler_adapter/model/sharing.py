"""How a pool's cards are shared."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from autoscaler_adapter.model.frozen import EMPTY


class SharingMode(StrEnum):
    AUTO = "auto"
    """Only in the input: a resolved pool has one of the others."""
    NONE = "none"
    HAMI = "hami"
    VOLCANO = "volcano"
    TIME_SLICING = "time-slicing"
    MPS = "mps"
    MIG = "mig"


@dataclass(frozen=True, slots=True)
class SharingSettings:
    """Each system's own keys, in snake case, with its own defaults. A mode ignores the others' keys."""

    mode: SharingMode = SharingMode.NONE

    # HAMi and Volcano
    device_split_count: int = 10
    device_memory_scaling: float = 1.0
    device_core_scaling: float = 1.0
    resource_count_name: str | None = None
    """None, here and in the next four, is the system's default name."""
    resource_memory_name: str | None = None
    resource_memory_percentage_name: str | None = None
    resource_core_name: str | None = None
    resource_priority_name: str | None = None
    node_scheduler_policy: str | None = None
    gpu_scheduler_policy: str | None = None

    # HAMi
    version: tuple[int, int] = (2, 10)
    memory_factor: int = 1
    default_memory: int = 0
    default_cores: int = 0
    default_gpu_num: int = 1

    # Volcano
    gpu_memory_factor: int = 1

    # NVIDIA's device plugin
    replicas: int = 1
    rename_by_default: bool = False
    fail_requests_greater_than_one: bool | None = None
    mig_strategy: str = "single"
    profiles: Mapping[str, int | None] = EMPTY
    """MIG profile to instances on each card. None is as many as fit."""


SharingOverrides = Mapping[str, object]
"""The fields of SharingSettings that one source sets, to be layered over another's."""
