"""Host ports."""

from collections.abc import Iterable
from dataclasses import dataclass

from autoscaler_adapter.model.cluster import HostPort, Pod
from autoscaler_adapter.planner.filters.base import Check, Filter, Scope
from autoscaler_adapter.planner.node_info import NodeInfo
from autoscaler_adapter.sharing.base import Misfit

_ANY_ADDRESS = ("", "0.0.0.0")


class NodePorts(Filter):
    """Keeps a pod off the nodes where one of its host ports is taken."""

    def prepare(self, pod: Pod) -> Iterable[Check]:
        return map(_PortIsFree, pod.spec.host_ports)


@dataclass(frozen=True)
class _PortIsFree(Check):
    scope = Scope.PODS
    port: HostPort

    def refusal(self, info: NodeInfo) -> Misfit | None:
        mine = self.port
        for other in (port for pod in info.pods for port in pod.spec.host_ports):
            same_address = mine.ip == other.ip or mine.ip in _ANY_ADDRESS or other.ip in _ANY_ADDRESS
            if mine.port == other.port and mine.protocol == other.protocol and same_address:
                return Misfit("host port", f"needs host port {mine.port}/{mine.protocol}, which is taken")
        return None
