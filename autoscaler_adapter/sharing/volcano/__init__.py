"""Mode `volcano`: the rules of Volcano's `deviceshare` plugin and of its vGPU device plugin."""

from autoscaler_adapter.sharing.volcano.system import Volcano

__all__ = ["Volcano"]
