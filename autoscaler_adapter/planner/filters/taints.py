"""A node's taints against a pod's tolerations."""

from collections.abc import Iterable
from dataclasses import dataclass

from autoscaler_adapter.model.cluster import Pod
from autoscaler_adapter.model.taints import Toleration, untolerated
from autoscaler_adapter.planner.filters.base import Check, Filter
from autoscaler_adapter.planner.node_info import NodeInfo
from autoscaler_adapter.planner.selectors import lasting_taints
from autoscaler_adapter.sharing.base import Misfit


class TaintToleration(Filter):
    """Keeps a pod off the nodes with a lasting taint that it does not tolerate."""

    def prepare(self, pod: Pod) -> Iterable[Check]:
        return (_Tolerates(pod.spec.tolerations),)


@dataclass(frozen=True)
class _Tolerates(Check):
    tolerations: tuple[Toleration, ...]

    def refusal(self, info: NodeInfo) -> Misfit | None:
        if info.node.taints and (taint := untolerated(self.tolerations, lasting_taints(info.node))):
            value = f"={taint.value}" if taint.value else ""
            return Misfit("taint", f"does not tolerate the taint {taint.key}{value}:{taint.effect}")
        return None
