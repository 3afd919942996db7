"""The record, kept on a node, of what the adapter wrote there. It is all that `cleanup` removes."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from autoscaler_adapter.model.cluster import Node
from autoscaler_adapter.model.frozen import EMPTY, Amounts, FrozenMap
from autoscaler_adapter.model.names import WRITTEN_ANNOTATION

_VERSION = 1


@dataclass(frozen=True, slots=True)
class Written:
    resources: Amounts = EMPTY
    gpu_label: str = ""
    keep: str = ""
    """Why the node has our scale-down-disabled mark."""
    idle_taint: bool = False
    cordon: bool = False

    def encode(self) -> str | None:
        """None where there is nothing to record."""
        fields = {
            "resources": self.resources,
            "gpuLabel": self.gpu_label,
            "keep": self.keep,
            "idleTaint": self.idle_taint,
            "cordon": self.cordon,
        }
        present = {name: value for name, value in fields.items() if value}
        return json.dumps({"version": _VERSION, **present}, separators=(",", ":")) if present else None


def written_on(node: Node) -> Written | None:
    """None where the record is damaged or from a later release: we cannot tell what is ours there."""
    return _decode(node.annotations.get(WRITTEN_ANNOTATION))


@lru_cache(maxsize=1024)
def _decode(text: str | None) -> Written | None:
    if text is None:
        return Written()
    try:
        record = json.loads(text)
        if _typed(record, "version", int) != _VERSION:
            return None
        resources = _typed(record, "resources", dict)
        return Written(
            # A name without a domain is the kubelet's own, whatever a record claims.
            FrozenMap({name: _typed(resources, name, int) for name in resources if "/" in name}),
            _typed(record, "gpuLabel", str),
            _typed(record, "keep", str),
            _typed(record, "idleTaint", bool),
            _typed(record, "cordon", bool),
        )
    except (ValueError, AttributeError, RecursionError):
        return None


def _typed(record: dict[str, Any], name: str, kind: type) -> Any:
    value = record.get(name, kind())
    if type(value) is not kind:
        raise ValueError(name)
    return value
