"""Mode `kai`: the KAI Scheduler shares whole cards among pods that ask by annotation."""

from autoscaler_adapter.sharing.kai.system import Kai

__all__ = ["Kai"]
