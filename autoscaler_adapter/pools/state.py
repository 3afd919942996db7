"""One pool at one moment."""

from dataclasses import dataclass

from autoscaler_adapter.model.group import Instance
from autoscaler_adapter.model.pool import Pool


@dataclass(frozen=True, slots=True)
class PoolState:
    pool: Pool
    target: int
    min_size: int
    """The user's bounds, narrowed to the group's own."""
    max_size: int
    instances: tuple[Instance, ...] = ()
    """With a placeholder for each unit of the target that has no machine."""
    lost: int = 0
    """Machines whose node was there and is gone."""
    paused: str | None = None
    """Why it should not grow now."""
    provision_seconds: float = 900.0
