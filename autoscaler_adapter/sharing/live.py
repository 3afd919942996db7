"""What a live node shows of the sharing that really runs on it."""

from dataclasses import replace

from autoscaler_adapter.model.cluster import Node
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.mig_profiles import parse_profile
from autoscaler_adapter.model.names import GPU, HAMI_REGISTER, VOLCANO_REGISTER
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.model.sharing import (
    PLAIN_MODES,
    REPLICA_MODES,
    MigLayout,
    SharingMode,
    SharingSettings,
)
from autoscaler_adapter.sharing.feature_labels import COUNT_LABEL, label_number
from autoscaler_adapter.sharing.hami.annotations import parse_register
from autoscaler_adapter.sharing.modes import sharing_for

_SHARED, _MIG = ".shared", "nvidia.com/mig-"
_VGPU_NUMBER = "volcano.sh/vgpu-number"


def shown_mode(node: Node) -> SharingMode | None:
    """Returns the sharing system whose device plugin has annotated the node, unless that plugin has gone."""
    volcano = VOLCANO_REGISTER in node.annotations
    if volcano and node.allocatable.get(_VGPU_NUMBER):
        return SharingMode.VOLCANO
    if HAMI_REGISTER in node.annotations and not _hami_has_gone(node):
        return SharingMode.HAMI
    replaced = _VGPU_NUMBER in node.allocatable or _offers_nvidias(node)
    return SharingMode.VOLCANO if volcano and not replaced else None


def is_served_by_dra(node: Node) -> bool:
    """Returns whether ResourceSlices list the node's cards, and no device plugin does."""
    return bool(node.devices) and not _offers_nvidias(node)


def _offers_nvidias(node: Node) -> bool:
    return any(amount and name.startswith((GPU, _MIG)) for name, amount in node.allocatable.items())


def _hami_has_gone(node: Node) -> bool:
    """HAMi's plugin advertises each slot that it registers, and NVIDIA's has the same resource name."""
    cards = parse_register(node.annotations[HAMI_REGISTER])
    slots = sum(card.slots for card in cards)
    if GPU not in node.allocatable:
        return any(
            n and (name.startswith(_MIG) or name == GPU + _SHARED) for name, n in node.allocatable.items()
        )
    if not node.allocatable[GPU]:
        # HAMi may go by another name, beside what NVIDIA's plugin has left.
        return not any("/" in name and amount == slots > 0 for name, amount in node.allocatable.items())
    shown = max(node.capacity.get(GPU, 0), node.allocatable[GPU])
    return bool(cards) and shown != slots and not shown % len(cards) and all(c.mode != "mig" for c in cards)


def settings_on(node: Node, pool: Pool) -> SharingSettings:
    """Returns the pool's settings, or those that the node shows where no object declares them.

    An OS image may configure NVIDIA's device plugin, as Bottlerocket's does.
    """
    declared = pool.sharing
    if pool.gpus and declared.mode in PLAIN_MODES and is_served_by_dra(node):
        return replace(declared, mode=SharingMode.DRA)
    if declared.mode is SharingMode.DRA and not node.devices and _offers_nvidias(node):
        declared = SharingSettings()  # from before the pool's move to DRA
    if not pool.gpus or declared.mode not in (*PLAIN_MODES, *REPLICA_MODES) or shown_mode(node):
        return declared
    offered = {
        name: max(amount, node.capacity.get(name, 0))
        for name, amount in node.allocatable.items()
        if amount and name.startswith((GPU, _MIG))
    }
    if any(name.startswith(_MIG) for name in offered):
        return _partitioned(offered, node, pool.gpus.count) or declared
    cards = label_number(node.labels, COUNT_LABEL) or pool.gpus.count
    renamed = GPU + _SHARED in offered
    if not renamed and (declared.mode not in PLAIN_MODES or COUNT_LABEL not in node.labels):
        return declared
    replicas, rest = divmod(offered.get(GPU + _SHARED * renamed, 0), cards)
    if rest or replicas < 2 or (renamed and declared.rename_by_default and declared.mode in REPLICA_MODES):
        return declared
    mps = declared.mode is SharingMode.MPS or node.labels.get("nvidia.com/gpu.sharing-strategy") == "mps"
    mode = SharingMode.MPS if mps else SharingMode.TIME_SLICING
    return replace(declared, mode=mode, replicas=replicas, rename_by_default=renamed)


def has_cards(node: Node, pool: Pool) -> bool:
    """Returns whether a device plugin or a DRA driver has registered the cards of this node of the pool."""
    return sharing_for(settings_on(node, pool)).registered_gpus(node) is not None


def _partitioned(offered: dict[str, int], node: Node, cards: int) -> SharingSettings | None:
    """Returns the settings of mixed MIG that offer this, if the cards that are cut are all cut alike."""
    plain = {name.removesuffix(_SHARED): amount for name, amount in offered.items()}
    replicas = {name: label_number(node.labels, f"{name}.replicas") or 1 for name in plain}
    renamed = any(name.endswith(_SHARED) for name in offered)
    if any(name.endswith(_SHARED) and replicas[name.removesuffix(_SHARED)] < 2 for name in offered):
        return None
    whole = plain.get(GPU, 0) // replicas.get(GPU, 1)
    profiles = {}
    for name in sorted(name for name in plain if name.startswith(_MIG)):
        profile = parse_profile(name.removeprefix(_MIG))
        if not profile or whole >= cards or plain[name] % (replicas[name] * (cards - whole)):
            return None
        profiles[profile.name] = plain[name] // (replicas[name] * (cards - whole))
    layouts = (MigLayout(None if at < whole else FrozenMap(profiles), (at,)) for at in range(cards))
    return SharingSettings(
        SharingMode.MIG,
        mig_strategy="mixed",
        rename_by_default=renamed,
        layouts=tuple(layouts),
        replicas_by_resource=FrozenMap(replicas),
    )
