"""What a scale set's model says: what it launches, and whether it can be a pool."""

from functools import cache

from adapter_providers.azure.api import Reply
from adapter_providers.azure.catalogue import cards_of
from adapter_providers.catalogue import snapshot
from adapter_providers.groups.cards import Shape, common_shape
from autoscaler_adapter.errors import RefusedError


def part(reply: Reply, *path: str) -> Reply:
    """Returns a nested object, or an empty one where Azure leaves it out or gives null."""
    for key in path:
        reply = reply.get(key) or {}
    return reply


def capacity_of(scale_set: Reply) -> int:
    """Returns the number of machines that the set is to have."""
    return int(scale_set["sku"]["capacity"])


def is_at_rest(scale_set: Reply) -> bool:
    """Returns whether no operation on the set is under way."""
    return part(scale_set, "properties").get("provisioningState") in ("Succeeded", "Failed", "Canceled")


def sizes_of(scale_set: Reply) -> list[str]:
    """Returns the sizes that the set may launch."""
    mixed = part(scale_set, "properties", "skuProfile").get("vmSizes") or [scale_set["sku"]]
    return [each["name"] for each in mixed]


def require_usable(scale_set: Reply) -> None:
    """Raises RefusedError if the set cannot launch, mixes cards, or has Azure remove machines unasked."""
    properties = part(scale_set, "properties")
    if not properties.get("virtualMachineProfile") or part(scale_set, "sku").get("capacity") is None:
        raise RefusedError("it has no virtual machine profile, so it cannot launch machines; give it one")
    if properties.get("overprovision"):
        raise RefusedError(
            "it overprovisions, so Azure would delete machines that were never drained; "
            "run `az vmss update --set overprovision=false` on it"
        )
    if part(properties, "resiliencyPolicy", "automaticZoneRebalancingPolicy").get("enabled"):
        raise RefusedError(
            "it rebalances its zones, so Azure would delete machines that were never drained; "
            "turn automatic zone rebalancing off"
        )
    if len(sizes := sizes_of(scale_set)) > 1:
        least_of(*sizes)


@cache
def least_of(*sizes: str) -> Shape:
    """Returns the least memory and vCPUs among the sizes. Raises RefusedError if their cards differ."""
    known = snapshot.read("azure", snapshot.own_directory()).types
    shapes = []
    for name in sizes:
        listed = known.get(name.lower())
        count, card = cards_of(name, 0)
        if listed is None or count is None:
            raise RefusedError(
                f"its size {name} is not known, so cannot be compared; give it a set of its own"
            )
        shapes.append(Shape(name, listed.vcpus, listed.memory_mib, f"{count} x {card}" if count else ""))
    return common_shape(shapes)
