"""What a pod asks of KAI, and the pods that KAI itself creates."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from autoscaler_adapter.model.cluster import Pod
from autoscaler_adapter.model.names import GPU, KAI_ANNOTATIONS
from autoscaler_adapter.sharing.base import Misfit

SCHEDULER = "kai-scheduler"
FRACTION, MEMORY, DEVICES, MPS = "gpu-fraction", "gpu-memory", "gpu-fraction-num-devices", "mps"
GROUP_LABEL = "runai-gpu-group"

_RESERVATION = "kai-resource-reservation"
_DECIMAL = re.compile(r"\+?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})([eE][-+]?[0-9]{1,3})?")


class Share(NamedTuple):
    """The part of a card that a pod asks for, on each of `devices` cards."""

    fraction: float = 0.0
    memory_mib: int = 0
    devices: int = 1

    def of(self, card_size: int) -> int:
        """Returns what it books of a card. KAI truncates the same floating-point product."""
        return self.memory_mib or int(self.fraction * card_size)


def asks_for_share(pod: Pod) -> bool:
    """Returns whether the pod asks for part of a card by KAI's annotations, which the autoscaler ignores."""
    return not KAI_ANNOTATIONS.isdisjoint(pod.annotations)


def shows_kai(pods: Iterable[Pod]) -> bool:
    """Returns whether any of the pods asks KAI's scheduler for part of a card."""
    return any(pod.spec.scheduler_name == SCHEDULER and asks_for_share(pod) for pod in pods)


def share_of(pod: Pod) -> Share | Misfit | None:
    """Returns the pod's Share, None if it asks for none, or why KAI's admission refuses it."""
    given = pod.annotations
    if not asks_for_share(pod):
        if pod.spec.scheduler_name == SCHEDULER and (DEVICES in given or given.get(MPS) == "true"):
            return _refused(f"has {DEVICES if DEVICES in given else MPS} without {FRACTION} or {MEMORY}")
        return None
    if FRACTION in given and MEMORY in given:
        return _refused(f"has both {FRACTION} and {MEMORY}")
    if any(GPU in each.limits for each in pod.spec.containers + pod.spec.init_containers):
        return _refused(f"has {FRACTION if FRACTION in given else MEMORY} beside a limit of {GPU}")
    if not (devices := _whole_number(given.get(DEVICES, "1"))):
        return _refused(f"has a {DEVICES} that is not a whole number above 0")
    if MEMORY in given:
        if memory_mib := _whole_number(given[MEMORY]):
            return Share(memory_mib=memory_mib, devices=devices)
        return _refused(f"has a {MEMORY} that is not a whole number of MiB above 0")
    if _DECIMAL.fullmatch(given[FRACTION]) and 0 < (fraction := float(given[FRACTION])) < 1:
        return Share(fraction, devices=devices)
    return _refused(f"has a {FRACTION} that is not a number above 0 and below 1")


def _whole_number(text: str) -> int:
    return int(text) if re.fullmatch("[0-9]{1,19}", text) else 0


def _refused(fault: str) -> Misfit:
    return Misfit("request", f"{fault}, which KAI's admission refuses")


def groups_of(pod: Pod) -> set[str]:
    """Returns the ids of the shared cards that KAI has given to the pod."""
    return {value for key, value in pod.labels.items() if key.partition("/")[0] == GROUP_LABEL}


def is_reservation(pod: Pod) -> bool:
    """Returns whether the pod holds a card for its sharers. A class of pods keeps only the namespace."""
    return _RESERVATION in (pod.labels.get("app"), pod.namespace)


def is_scaling_pod(pod: Pod) -> bool:
    """Returns whether KAI's node-scale-adjuster made the pod, to show the autoscaler a waiting share."""
    return "shared-gpu-pod-name" in pod.labels or pod.namespace == "kai-scale-adjust"
