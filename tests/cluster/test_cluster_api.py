"""Cluster API on a real API server, with the rights that the shipped overlay grants and no others."""

import pytest
import yaml

from adapter_providers.cluster_api.backend import MachineDeploymentBackend
from autoscaler_adapter.errors import ConflictError
from autoscaler_adapter.kube.client import KubeClient
from autoscaler_adapter.model.names import GPU
from autoscaler_adapter.wiring.pools import PoolResolver, Sources
from tests.support.cluster_api import GROUP, INFRASTRUCTURE, MAX_SIZE, MIN_SIZE, NAME_LABEL, installed
from tests.support.processes import eventually
from tests.support.shared import ROOT

ACCOUNT = "autoscaler-adapter"


@pytest.fixture(params=["v1beta1", "v1beta2"])
def fake(request, control_plane):
    with installed(control_plane, request.param) as controllers:
        version, kind = f"{INFRASTRUCTURE}/{request.param}", "AzureMachineTemplate"
        spec = {"template": {"spec": {"vmSize": "Standard_NC4as_T4_v3"}}}
        metadata = {"name": "t4", "namespace": controllers.namespace}
        control_plane.create({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
        group = {"apiVersion": version} if request.param == "v1beta1" else {"apiGroup": INFRASTRUCTURE}
        controllers.add_deployment(
            "gpu",
            3,
            {MIN_SIZE: "0", MAX_SIZE: "5"},
            template={"spec": {"infrastructureRef": group | {"kind": kind, "name": "t4"}}},
            selector={"matchExpressions": [{"key": NAME_LABEL, "operator": "In", "values": ["gpu"]}]},
        )
        controllers.add_deployment("fixed", 1)
        yield controllers


@pytest.fixture
def kubeconfig(control_plane, fake):
    account = {"name": ACCOUNT, "namespace": "kube-system"}
    control_plane.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
    for document in yaml.safe_load_all((ROOT / "manifests/overlays/cluster-api/rbac.yaml").read_text()):
        document["metadata"]["namespace"] = fake.namespace
        control_plane.create(document)
    eventually(
        lambda: control_plane.allows(ACCOUNT, "list", "machines", group=GROUP, namespace=fake.namespace)
    )
    return control_plane.write_kubeconfig("cluster-api", {"token": control_plane.token_of(ACCOUNT)})


def test_a_deployment_is_found_sized_from_the_catalogue_and_resized(fake, kubeconfig, tmp_path):
    search = {"type": "cluster-api", "namespace": fake.namespace, "clusterName": "workload"}
    config = {"apiVersion": "autoscaler-adapter/v1", "kind": "Config"}
    config["discovery"] = [search | {"kubeconfig": str(kubeconfig)}]
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    # The API server takes a moment to serve a new kind, and to apply new rights.
    (pool,) = eventually(lambda: PoolResolver(Sources(files=(str(path),), offline=True)).resolve().pools)
    assert (pool.id, pool.template.capacity[GPU], pool.gpus.model.name) == ("gpu", 1, "T4")

    client = KubeClient.from_kubeconfig(kubeconfig)
    backend, (first, victim, last) = MachineDeploymentBackend(pool, client), sorted(fake.provider_ids("gpu"))
    backend.delete(victim)
    backend.set_target(3)
    fake.settle("gpu")
    assert fake.provider_ids("gpu") & {first, victim, last} == {first, last}
    assert {each.id for each in backend.read().instances} == fake.provider_ids("gpu")

    # Someone pauses it after the checks and before the scale-down.
    def patch(path, change, real=client.patch):
        fake.change("machinedeployments", "gpu", spec={"paused": True})
        return real(path, change)

    client.patch = patch
    with pytest.raises(ConflictError):
        backend.delete(last)
    assert fake.replicas("gpu") == 3
