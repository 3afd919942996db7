"""Mode `volcano`: the rules of Volcano's `deviceshare` plugin (v1.15) and its vGPU device plugin (v1.12)."""

from autoscaler_adapter.sharing.volcano.system import Volcano

__all__ = ["Volcano"]
