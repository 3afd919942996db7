"""A scale set's machines as instances."""

import re
from collections.abc import Mapping

from adapter_providers.azure.api import Reply
from adapter_providers.azure.failures import launch_failure
from adapter_providers.azure.scale_set import part
from autoscaler_adapter.model.group import Instance, InstanceState

_RESOURCE_GROUP = re.compile(r"(?<=/resourceGroups/)[^/]+", re.IGNORECASE)
_MAY_RUN_PODS = {"powerstate/running", "powerstate/starting", "powerstate/unknown"}


def provider_id(member: Reply) -> str:
    """Returns the machine's providerID, in which Azure's cloud provider lowers the resource group only."""
    return "azure://" + _RESOURCE_GROUP.sub(lambda group: group[0].lower(), member["id"], count=1)


def instance_of(member: Reply, earlier: Mapping[str, Instance]) -> Instance:
    """Converts a machine. One that is being updated keeps the state that it has in `earlier`."""
    key, properties = provider_id(member), part(member, "properties")
    statuses = part(properties, "instanceView").get("statuses") or ()
    messages = {each.get("code") or "": each.get("message") or "" for each in statuses}
    # Such as ProvisioningState/failed/AllocationFailed.
    status = next((code for code in messages if code.startswith("ProvisioningState/")), "")
    state, _, reason = status.partition("/")[2].partition("/")
    match (properties.get("provisioningState") or state).lower():
        case "creating":
            return Instance(key, InstanceState.CREATING)
        case "deleting":
            return Instance(key, InstanceState.DELETING)
        case "updating" | "":
            return earlier.get(key, Instance(key))
        # A working machine is Failed too after an update or an extension has failed.
        case "failed" if messages and _MAY_RUN_PODS.isdisjoint(map(str.lower, messages)):
            return Instance(key, InstanceState.CREATING, launch_failure(reason, messages.get(status, "")))
    return Instance(key)


def is_protected(member: Reply) -> bool:
    """Returns whether its owner has shielded the machine from the scale set's actions."""
    return bool(part(member, "properties", "protectionPolicy").get("protectFromScaleSetActions"))
