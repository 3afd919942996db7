"""From settings to the system that they describe."""

import importlib
from functools import cache

from autoscaler_adapter.model.sharing import SharingMode, SharingSettings
from autoscaler_adapter.sharing.base import Sharing

_SYSTEMS = {
    SharingMode.AUTO: ("whole_cards", "WholeCards"),
    SharingMode.NONE: ("whole_cards", "WholeCards"),
    SharingMode.HAMI: ("hami", "Hami"),
    SharingMode.VOLCANO: ("volcano", "Volcano"),
    SharingMode.TIME_SLICING: ("time_slicing", "TimeSlicing"),
    SharingMode.MPS: ("mps", "Mps"),
    SharingMode.MIG: ("mig", "Mig"),
}


@cache
def sharing_for(settings: SharingSettings) -> Sharing:
    """Equal settings give the same object."""
    module, name = _SYSTEMS[settings.mode]
    system: Sharing = getattr(importlib.import_module(f"{__package__}.{module}"), name)(settings)
    return system
