"""A trace: when pods appeared, how long they ran and what they asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from autoscaler_adapter.model.devices import DeviceClaim
from autoscaler_adapter.model.frozen import EMPTY, Amounts

COLUMNS = ("name", "start", "seconds")
"""The columns that every trace has. A column for each resource follows them."""
KAI_COLUMNS = ("gpu-fraction", "gpu-memory", "gpu-fraction-num-devices")
"""The columns that hold the pod's annotations of these names."""
DEVICE_REQUESTS, OTHER_RESOURCES, VERSION_COLUMN = "device-requests", "other-resources", "trace-version"
OWNER_KIND, PRIORITY, NODE_SELECTOR = "owner-kind", "priority", "node-selector"
USUAL_OWNER, NO_OWNER = "ReplicaSet", "none"
VERSION = 2
"""The format's version. It is a column, so that the file stays plain CSV. A trace without it is version 1."""


class Needs(NamedTuple):
    """All that a trace's pod asks for. Pods with equal needs are scheduled alike."""

    requests: Amounts
    annotations: Mapping[str, str]
    claim: DeviceClaim | None
    priority: int
    node_selector: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class TracePod:
    """One row of a trace."""

    name: str
    start: float
    seconds: float
    requests: Amounts
    annotations: Mapping[str, str] = EMPTY
    """Its share of a card under KAI."""
    claim: DeviceClaim | None = None
    """What its resource claims ask of GPUs, as one claim."""
    priority: int = 0
    node_selector: Mapping[str, str] = EMPTY
    owner_kind: str = USUAL_OWNER
    """The kind of its controller, or NO_OWNER."""

    @property
    def needs(self) -> Needs:
        return Needs(self.requests, self.annotations, self.claim, self.priority, self.node_selector)
