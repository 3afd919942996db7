"""The objects that limit what a namespace's pods may do."""

from collections.abc import Mapping
from dataclasses import dataclass

from autoscaler_adapter.model.cluster import Requirement
from autoscaler_adapter.model.frozen import EMPTY, Amounts


@dataclass(frozen=True, slots=True)
class Namespace:
    """A namespace, for the selectors of pod affinity."""

    labels: Mapping[str, str] = EMPTY


@dataclass(frozen=True, slots=True)
class ResourceQuota:
    """The most that a namespace's pods may request in all."""

    namespace: str
    hard: Amounts = EMPTY
    """Keyed as in the object: `requests.cpu`, `limits.nvidia.com/gpumem`, `pods`."""


@dataclass(frozen=True, slots=True)
class DisruptionBudget:
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    selector: tuple[Requirement, ...] | None
    """None matches no pod, and an empty one every pod."""
    disruptions_allowed: int = 0
