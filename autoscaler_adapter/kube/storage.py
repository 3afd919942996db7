"""Converts claims, volumes and storage classes from the API's form to the model's."""

from collections.abc import Mapping
from typing import Any

from autoscaler_adapter.kube import wire
from autoscaler_adapter.kube.kind import Kind
from autoscaler_adapter.model.storage import ClaimSpec

KINDS: Mapping[str, Kind[Any]] = {}


def claim_spec(claim: wire.PersistentVolumeClaim, path: str) -> ClaimSpec:
    """Returns what a claim, or a template of one, asks for. `path` is its field path, for errors."""
    return ClaimSpec(claim.spec.storage_class_name, tuple(claim.spec.access_modes))
