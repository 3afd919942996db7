"""What a provider's machine template says about the machine, for the clouds that have a catalogue."""

import re
from dataclasses import dataclass
from typing import Any

from adapter_providers.cluster_api.api import dig
from autoscaler_adapter.kube.client import Json
from autoscaler_adapter.model.pool import Account, MachineSpec

_CLOUD_AND_TYPE_FIELD = {
    "AWSMachineTemplate": ("aws", "instanceType"),
    "AzureMachineTemplate": ("azure", "vmSize"),
    "GCPMachineTemplate": ("gcp", "instanceType"),
    "HCloudMachineTemplate": ("hetzner", "type"),
    "OCIMachineTemplate": ("oci", "shape"),
}
# Elsewhere a failure domain is not what the node's zone label says.
_REGION_OF_ZONE = {"aws": re.compile(r"[a-z-]+-[0-9]+"), "gcp": re.compile(r"[a-z-]+[0-9]+")}


@dataclass(frozen=True, slots=True)
class Infrastructure:
    """The cloud, type and size of the machine that a template describes."""

    account: Account
    instance_type: str
    machine: MachineSpec
    spot: bool
    root_disk_gb: int | None


def read_infrastructure(template: Json, failure_domain: str) -> Infrastructure:
    """Converts an infrastructure provider's machine template."""
    spec = dig(template, "spec", "template", "spec") or {}
    cloud, type_field = _CLOUD_AND_TYPE_FIELD.get(template.get("kind", ""), ("", ""))
    region = _REGION_OF_ZONE[cloud].match(failure_domain) if cloud in _REGION_OF_ZONE else None
    cards = next(iter(spec.get("guestAccelerators") or ()), None)
    disk = dig(spec, "rootVolume", "size") or dig(spec, "osDisk", "diskSizeGB") or spec.get("rootDeviceSize")
    return Infrastructure(
        Account(cloud, region[0], failure_domain) if region else Account(cloud),
        str(spec.get(type_field) or ""),
        MachineSpec(
            _whole(dig(spec, "shapeConfig", "ocpus")),
            _whole(dig(spec, "shapeConfig", "memoryInGBs")),
            _whole(dig(cards, "count")),
            str(dig(cards, "type") or "").rpartition("/")[2],
        ),
        "spotMarketOptions" in spec or "spotVMOptions" in spec or spec.get("provisioningModel") == "Spot",
        _whole(disk or spec.get("bootVolumeSizeInGBs")) or None,
    )


def _whole(value: Any) -> int:
    """Some providers keep numbers as text."""
    return int(value) if re.fullmatch(r"[0-9]{1,9}", str(value)) else 0
