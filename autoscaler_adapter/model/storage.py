"""Claims, volumes and storage classes, cut to what decides where a pod can run."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ClaimSpec:
    """What a PersistentVolumeClaim asks for."""

    storage_class: str | None = None
    """None is the default class, and an empty name is no class."""
    access_modes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ClaimTemplate:
    """A claim that is made for each pod: a generic ephemeral volume, or a StatefulSet's template."""

    name: str
    spec: ClaimSpec
    ephemeral: bool = False

    def claim_name(self, pod_name: str) -> str:
        """Returns the name that Kubernetes gives this pod's claim."""
        return f"{pod_name}-{self.name}" if self.ephemeral else f"{self.name}-{pod_name}"
