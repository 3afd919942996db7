"""The interface that every sharing system fits."""

from collections.abc import Mapping
from typing import Protocol

from autoscaler_adapter.model.cluster import Node, Pod
from autoscaler_adapter.model.frozen import Amounts
from autoscaler_adapter.model.machine import Gpus


class Sharing(Protocol):
    """One system under one set of settings. Pure, and never raises over a malformed annotation."""

    resource_names: frozenset[str]
    """Every name by which a pod asks this system for a card."""

    def capacity(self, gpus: Gpus) -> Amounts:
        """What a template advertises. Raises UnresolvedPoolError where the settings do not suit the card."""

    def labels(self, gpus: Gpus) -> Mapping[str, str]:
        """The labels that GPU feature discovery will set."""

    def registered_gpus(self, node: Node) -> Gpus | None:
        """A live node's physical cards, with their unscaled memory where the node tells it.

        None until the device plugin has registered them, so that pods can be placed on them.
        """

    def unadvertised(self, node: Node) -> Amounts:
        """A live node's true totals, from its own cards, of the names that the device plugin leaves out."""

    def sure_booking(self, pod: Pod) -> Amounts:
        """Of those names, the least that the scheduler books for as long as the pod lives, in their units."""
