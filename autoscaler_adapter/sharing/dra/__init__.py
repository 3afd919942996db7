"""Mode `dra`: pods claim the devices that a driver lists in ResourceSlices."""

from autoscaler_adapter.sharing.dra.system import Dra

__all__ = ["Dra"]
