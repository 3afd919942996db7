"""A model of the scheduler's choice of node. The choice of cards is the sharing system's own `place`."""

from collections.abc import Iterable

from autoscaler_adapter.model.cluster import Node, Pod
from autoscaler_adapter.model.taints import untolerated
from autoscaler_adapter.planner.node_info import NodeInfo
from autoscaler_adapter.sharing.base import Misfit, Request
from autoscaler_adapter.simulation.cluster import Host, Job


def admits(node: Node, pod: Pod) -> bool:
    """Returns whether no cordon or taint keeps the pod off the node."""
    if node.cordoned or not node.taints:
        return not node.cordoned
    return not untolerated(pod.spec.tolerations, (t for t in node.taints if t.effect != "PreferNoSchedule"))


def choose(job: Job, hosts: Iterable[Host]) -> tuple[Host, NodeInfo] | None:
    """Returns the node that the pod would be bound to, and that node with the pod on it."""
    fitting = (host for host in hosts if _has_amounts(host, job) and admits(host.node, job.pod))
    for host in sorted(fitting, key=lambda host: (_rank(host, job), host.node.name)):
        if not isinstance(after := host.info.with_pod(job.pod_class), Misfit):
            return host, after
    return None


def _has_amounts(host: Host, job: Job) -> bool:
    free = host.info.free
    return all(
        amount <= free.get(name, 0) for name, amount in job.pod_class.demand(host.info.sharing).amounts
    )


def _rank(host: Host, job: Job) -> tuple[int, float]:
    """The lowest is chosen."""
    request = job.pod_class.demand(host.info.sharing).request
    if isinstance(request, Request) and request.spreads is not None:
        # HAMi's extender leaves kube-scheduler one node, so no preference of the latter counts.
        return 0, host.score if request.spreads else -host.score
    # kube-scheduler's TaintToleration outweighs its LeastAllocated.
    node, asked = host.node, job.pod_class.requests
    shunned = untolerated(job.pod.spec.tolerations, node.taints) is not None
    used = (
        (host.requested[key] + asked.get(key, 0)) / (node.allocatable[key] or 1) for key in ("cpu", "memory")
    )
    return shunned, sum(used)
