"""Back ends and searches by their type's name. A cloud's SDK is imported only for a pool that needs it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.model.config import DiscoverySpec
from autoscaler_adapter.model.group import GroupState
from autoscaler_adapter.model.pool import Account, Pool
from autoscaler_adapter.ports import Backend, PoolSource
from autoscaler_adapter.telemetry.metrics import Metrics


class MeasuredBackend:
    def __init__(self, backend: Backend, pool_id: str, metrics: Metrics) -> None:
        self._backend = backend
        self._pool_id = pool_id
        self._metrics = metrics

    def read(self) -> GroupState:
        with self._measuring("read"):
            return self._backend.read()

    def set_target(self, size: int) -> None:
        with self._measuring("set_target"):
            self._backend.set_target(size)

    def delete(self, instance_id: str) -> None:
        with self._measuring("delete"):
            self._backend.delete(instance_id)

    @contextmanager
    def _measuring(self, call: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        except Exception as error:
            self._metrics.errors.labels(self._pool_id, call, type(error).__name__).inc()
            raise
        finally:
            self._metrics.seconds.labels(self._pool_id, call).observe(time.perf_counter() - began)


if TYPE_CHECKING:
    from adapter_providers.claudie.manager import Manager
    from autoscaler_adapter.kube.client import KubeClient


def make_backend(
    pool: Pool, *, workload_client: "KubeClient | None" = None, claudie: "Manager | None" = None
) -> Backend:
    """Raises RefusedError where the pool's settings name no group that could be reached."""
    match pool.backend.type:
        case "simulated":
            from adapter_providers.simulated import SimulatedBackend

            return SimulatedBackend(pool)
        case "aws-asg":
            return _auto_scaling_group(pool)
        case "gcp-instance-group":
            return _instance_group(pool)
        case "cluster-api":
            from adapter_providers.cluster_api.backend import MachineDeploymentBackend

            return MachineDeploymentBackend(
                pool, _management_client(pool.backend.kubeconfig, workload_client)
            )
        case "claudie" if claudie:
            return claudie.backend(pool)
        case "claudie":
            raise RefusedError(
                "the claudie back end needs Claudie's manager; "
                "set PROJECT_NAME, CLUSTER_NAME, MANAGER_HOSTNAME and MANAGER_PORT"
            )
    raise RefusedError(f"there is no back end of type {pool.backend.type!r}")


def make_source(spec: DiscoverySpec, *, workload_client: "KubeClient | None" = None) -> PoolSource:
    match spec.type:
        case "aws-asg":
            from adapter_providers.aws import api as aws
            from adapter_providers.aws.discovery import AutoScalingGroupSource

            return AutoScalingGroupSource(aws.Api(Account("aws", spec.region)), spec.tags)
        case "gcp-instance-group":
            from adapter_providers.gcp import api as gcp
            from adapter_providers.gcp.discovery import InstanceGroupSource

            return InstanceGroupSource(gcp.Api(Account("gcp"), spec.project), spec)
        case "cluster-api":
            from adapter_providers.cluster_api.discovery import MachineDeploymentSource

            return MachineDeploymentSource(spec, _management_client(spec.kubeconfig, workload_client))
    raise RefusedError(f"there is no discovery of type {spec.type!r}")


def _auto_scaling_group(pool: Pool) -> Backend:
    from adapter_providers.aws.api import Api
    from adapter_providers.aws.backend import AutoScalingGroupBackend

    account = _account_on("aws", pool)
    account = replace(account, region=pool.backend.region or account.region)
    return AutoScalingGroupBackend(Api(account), pool.backend.name or pool.spec.name)


def _instance_group(pool: Pool) -> Backend:
    from adapter_providers.gcp.api import Api, GroupRef
    from adapter_providers.gcp.backend import InstanceGroupBackend

    account, named = _account_on("gcp", pool), pool.backend
    # A region with no zone means a regional group, so the two fall back together.
    place = named if named.zone or named.region else account
    if not place.zone and not place.region:
        raise RefusedError("its instance group's place is not known; set backend.zone or backend.region")
    ref = GroupRef(named.name or pool.spec.name, place.zone, place.region)
    return InstanceGroupBackend(Api(account, named.project), ref)


def _account_on(cloud: str, pool: Pool) -> Account:
    """Another cloud's credentials and places mean nothing here."""
    return pool.spec.account if pool.spec.account.cloud == cloud else Account(cloud)


def _management_client(kubeconfig: str, workload_client: "KubeClient | None") -> "KubeClient":
    if kubeconfig:
        from autoscaler_adapter.kube.client import KubeClient

        return KubeClient.from_kubeconfig(kubeconfig)
    if workload_client is None:
        raise RefusedError(
            "Cluster API needs its management cluster; set `kubeconfig` beside the type in Config, "
            "or pass --kubeconfig or --in-cluster if the cluster manages itself"
        )
    return workload_client
