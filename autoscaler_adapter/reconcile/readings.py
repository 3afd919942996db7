"""The gauges that describe the live cluster and steering."""

from collections.abc import Iterator

from autoscaler_adapter.quantity import MIB
from autoscaler_adapter.reconcile.controller import Controller
from autoscaler_adapter.telemetry.metrics import Reading


def cluster_readings(controller: Controller) -> Iterator[Reading]:
    advisor = controller.advisor
    yield "cluster_view_age_seconds", (), controller.view.age_seconds()
    yield "cluster_view_stale", (), controller.view.stale_reason() is not None
    yield "leader", (), controller.lease.held
    yield "node_patches_failing", (), len(controller.node_writer.failing)
    for pool_id, verdict in advisor.loop_bounds.verdicts.items():
        for state in ("idle", "floor", "capped", "open"):
            yield "steering_state", (pool_id, state), state == verdict.state
        if verdict.cause:
            yield "steering_open", (pool_id, verdict.cause), 1
    if decision := advisor.fresh_decision():
        yield "plan_seconds", (), advisor.pass_seconds
        yield "waiting_pods", (), decision.steering.gpu_pods
        yield "unplaceable_pods", (), len(decision.steering.plan.unplaceable)
        for pool_id, nodes in decision.usage.items():
            yield "card_memory_bytes", (pool_id,), MIB * sum(node.memory_mib for node in nodes)
            yield "card_memory_used_bytes", (pool_id,), MIB * sum(node.used_memory_mib for node in nodes)
            yield (
                "card_memory_stranded_bytes",
                (pool_id,),
                MIB * sum(node.stranded_memory_mib for node in nodes),
            )
