"""How a pool's cards are shared, and what is booked on each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from autoscaler_adapter.model.devices import NVIDIA_DRIVER, Attributes, CardDevices, Device
from autoscaler_adapter.model.frozen import EMPTY


class SharingMode(StrEnum):
    """The system that shares a pool's GPUs among pods. `sharing/modes.py` finds its class."""

    AUTO = "auto"
    """Only in the input: a resolved pool has one of the others."""
    NONE = "none"
    HAMI = "hami"
    VOLCANO = "volcano"
    TIME_SLICING = "time-slicing"
    MPS = "mps"
    MIG = "mig"
    DRA = "dra"
    KAI = "kai"


BOOKING_MODES = (SharingMode.HAMI, SharingMode.VOLCANO)
"""They split a card into slots, and book its memory."""
PLAIN_MODES = (SharingMode.NONE, SharingMode.KAI)
"""Their nodes advertise each card once, and show nothing of any sharing."""
REPLICA_MODES = (SharingMode.TIME_SLICING, SharingMode.MPS)
"""They advertise each whole card several times."""


class MigLayout(NamedTuple):
    """One entry of a mig-parted configuration: how some of a node's cards are cut."""

    profiles: Mapping[str, int | None] | None
    """As in SharingSettings. None is MIG off, and empty is MIG on with no instance."""
    devices: tuple[int, ...] | None = None
    """The cards' indexes. None is all."""
    device_filter: tuple[str, ...] = ()
    """PCI ids, such as `0x20B010DE`. Empty is any."""


class CardFigure(StrEnum):
    """A figure of a node's cards that a device plugin can override for that node."""

    COUNT = "count"
    MEMORY = "memory"
    SLOTS = "slots"


@dataclass(frozen=True, slots=True)
class SharingSettings:
    """A sharing mode and its settings, under each system's own key names and defaults."""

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

    scheduler_name: str | None = None
    """Of HAMi's, Volcano's or KAI's scheduler. None is the system's default name."""

    layouts: tuple[MigLayout, ...] = ()
    """MIG: in place of `profiles`, where not every card is cut alike. A card that none names stays whole."""
    replicas_by_resource: Mapping[str, int] = EMPTY
    """NVIDIA's device plugin: in place of `replicas` for these resources, named without `.shared`."""
    node_overrides: Mapping[str, frozenset[CardFigure]] = EMPTY
    """HAMi, Volcano: by node name, the figures that `nodeconfig` sets for that node alone."""
    version_stated: bool = field(default=False, compare=False)
    """HAMi: `version` was set or detected, so live nodes do not correct it."""
    volcano_version: tuple[int, int] = (1, 15)
    vgpu_enable: bool = True
    """Volcano: its scheduler hands out cards."""
    scheduler_reads_config: bool = True
    """Volcano: its scheduler finds the device plugin's ConfigMap, which names the resources."""

    # DRA. Static MIG is in `profiles` or `layouts`.
    driver: str = NVIDIA_DRIVER
    consumable_shares: str = "disabled"
    """NVIDIA's driver: `memory`, `unlimited`, or a number of shares."""
    dynamic_mig: bool = False
    device_attributes: Attributes = EMPTY
    """Those that a card's model does not tell. A name needs no domain if that is the driver's."""
    extended_resources: Mapping[str, tuple[str, ...]] = EMPTY
    """The resources that DeviceClasses back, each with its class's selectors."""
    devices: tuple[Device, ...] = ()
    """A new node's devices, if a live node has shown them."""
    one_claim_a_device: bool = False
    """DRA, KAI: what could be shared is given out whole, to show what sharing saves."""

    # KAI
    has_memory_label: bool = True
    """GPU feature discovery labels a new node with its cards' memory, unless live nodes show otherwise."""

    def __hash__(self) -> int:
        # Every pass looks settings up many times, and a few fields tell most of them apart.
        return hash((self.mode, self.device_split_count, self.replicas, len(self.node_overrides)))

    def replicas_of(self, resource: str) -> int:
        """Returns how many times NVIDIA's device plugin advertises each device of the resource."""
        return max(self.replicas_by_resource.get(resource, self.replicas), 1)


SharingOverrides = Mapping[str, object]
"""The fields of SharingSettings that one source sets, to be layered over another's."""

UNKNOWN_MEMORY_MIB = 10**9
"""The size of a card whose memory is booked but not known, so that percentages add up on it.
It serves no request for an amount of memory."""


class Card(NamedTuple):
    """A GPU or a MIG instance, with what is allocated on it. A tuple, as plans make very many."""

    used_slots: int = 0
    used_memory_mib: int = 0
    used_cores: int = 0
    slots: int = 1
    """How many containers it takes."""
    memory_mib: int = 0
    """As the scheduler sees it, so scaled. In a system that books none, 0 where it is unknown."""
    cores: int = 0
    """0 in a system that books slots only."""
    id: str = ""
    model: str = ""
    """What type selectors are matched against."""
    usable: bool = True
    """False if the scheduler skips it, as unhealthy or cordoned."""
    index: int = 0  # type: ignore[assignment]  # The schedulers' word; tuple.index is of no use here.
    numa: int = 0
    mode: str = ""
    """The system's own word for how it is shared, or the resource name by which pods ask for it."""
    groups: frozenset[str] = frozenset()
    """Gangs that have a member on it, or resource claims that are allocated on it, where that matters."""
    doubt: str = ""
    """Why what is booked here, or what fits here, may be wrong: a noun phrase."""
    dra: CardDevices | None = None

    @property
    def has_unknown_memory(self) -> bool:
        # A sharing system may round UNKNOWN_MEMORY_MIB down to its own unit.
        return self.memory_mib > UNKNOWN_MEMORY_MIB // 2

    def booked(self, slots: int, memory_mib: int = 0, cores: int = 0) -> "Card":
        """Returns the card with this much more in use, without checking that it fits."""
        return tuple.__new__(Card, (self[0] + slots, self[1] + memory_mib, self[2] + cores, *self[3:]))


Cards = tuple[Card, ...]
