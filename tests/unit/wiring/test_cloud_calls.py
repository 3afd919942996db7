"""Calls grow with accounts and changes, not with pools and loops. Through the real clients."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from adapter_providers.gcp.api import Api
from adapter_providers.gcp.backend import InstanceGroupBackend
from autoscaler_adapter.errors import NotFoundError, RefusedError, TransientError
from autoscaler_adapter.model.config import AwsSearch
from autoscaler_adapter.model.pool import Account, BackendSpec
from autoscaler_adapter.wiring.backends import make_backend, make_source
from tests.contract.harness import Clock, Fault, Faults, FaultyCalls, contract_pool
from tests.support.cluster_api import MAX_SIZE, Controllers, MemoryServer
from tests.support.fake_aws import REGION
from tests.support.fake_gcp import FakeCompute, regional, zonal
from tests.support.gcp_server import serving_compute
from tests.support.moto_server import Moto

SIZES = {"a": 0, "b": 1, "c": 2}


@pytest.fixture
def aws(monkeypatch):
    """Records the client of each call, and fails it with `error` while that is set."""
    moto, real = Moto(monkeypatch), BaseClient._make_api_call
    for name, size in SIZES.items():
        moto.add_group(name, size)
    moto.clients, moto.error = [], None

    def call(client, *arguments):
        moto.clients.append(client)
        if moto.error:
            raise moto.error
        return real(client, *arguments)

    monkeypatch.setattr(BaseClient, "_make_api_call", call)
    return moto


def on_aws(name, key="one"):
    account = Account("aws", REGION, f"{REGION}{name}", {"accesskey": key, "secretkey": "secret"})
    return make_backend(contract_pool(BackendSpec("aws-asg", name), account=account))


def targets(backends):
    return [backend.read().target for backend in backends]


def test_an_aws_account_has_one_client_and_one_listing_until_its_key_is_rotated(aws):
    backends = [on_aws(name) for name in SIZES]
    assert targets(backends) == [0, 1, 2]
    assert len(set(aws.clients)) == 1
    aws.clients.clear()
    backends[0].set_target(1)
    assert targets(backends * 5) == [1, 1, 2] * 5
    assert len(aws.clients) == 3  # the check, the write, and one listing
    on_aws("a", key="two").read()
    assert aws.clients[-1]._request_signer._credentials.access_key == "two"


def test_checks_before_a_write_see_what_the_listing_has_not(aws):
    backends = [on_aws(name) for name in SIZES]
    targets(backends)
    aws.client("autoscaling").set_desired_capacity(AutoScalingGroupName="a", DesiredCapacity=2)
    with pytest.raises(RefusedError, match="remove some of its 2 instances"):
        backends[0].set_target(1)


def test_retry_after_stops_every_pool_and_search_of_an_aws_account(aws):
    first, second = (make_backend(contract_pool(BackendSpec("aws-asg", name, REGION))) for name in "ab")
    source = make_source(AwsSearch(region=REGION, tags={"ours": ""}))
    metadata = {"HTTPStatusCode": 400, "HTTPHeaders": {"retry-after": "200"}}
    aws.error = ClientError({"Error": {"Code": "Throttling"}, "ResponseMetadata": metadata}, "Call")
    for call in (first.read, second.read, first.read, lambda: second.set_target(2), source.discover):
        with pytest.raises(TransientError) as raised:
            call()
        assert len(aws.clients) == 1
        assert 100 < raised.value.retry_after <= 200


def test_a_gcp_project_is_listed_once_and_only_a_changed_groups_machines_with_it(monkeypatch):
    compute, faults, clock, api = FakeCompute(), Faults(), Clock(), Api(Account("gcp"))
    refs = zonal("gpu"), regional("gpu")
    for ref in refs:
        compute.add_group(ref, 1)
    with serving_compute(compute, faults, monkeypatch):
        backends = [InstanceGroupBackend(api, ref, clock) for ref in refs]
        targets(backends)
        faults.calls.clear()
        compute.add_group(refs[0], 2)
        clock.now += 10
        assert [len(backend.read().instances) for backend in backends * 3] == [2, 1] * 3
        assert faults.calls == ["instanceGroupManagers", "listManagedInstances"]
        faults.calls.clear()
        clock.now += 300
        targets(backends)
        assert faults.calls.count("listManagedInstances") == 2
        faults.choose = lambda name: Fault.THROTTLED
        monkeypatch.setattr("tests.support.gcp_server.RETRY_AFTER", "7")
        with pytest.raises(TransientError) as raised:
            backends[0].read_fresh()
        assert raised.value.retry_after == 7


def test_a_namespace_is_listed_once_and_a_broken_or_missing_deployment_stops_no_other():
    fake, faults = Controllers(MemoryServer()), Faults()
    client = FaultyCalls(fake.client, faults)
    for name, size in SIZES.items():
        fake.add_deployment(name, size)
    fake.add_deployment("broken", 1, {MAX_SIZE: "many"})
    broken, missing, *backends = (
        make_backend(
            contract_pool(BackendSpec("cluster-api", name, namespace="fleet")), workload_client=client
        )
        for name in ("broken", "missing", *SIZES)
    )
    with pytest.raises(RefusedError, match="many"):
        broken.read()
    with pytest.raises(NotFoundError, match="fleet/missing"):
        missing.read()
    targets(backends)
    faults.calls.clear()
    assert [len(backend.read().instances) for backend in backends] == [0, 1, 2]
    assert not faults.calls


def test_retry_after_from_an_api_server_stops_every_pool_of_the_namespace(tmp_path):
    requests = []

    class Busy(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response_only(429)
            self.send_header("Retry-After", "200")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        kubeconfig = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "users": [{"name": "a", "user": {}}],
        }
        (path := tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
        specs = (BackendSpec("cluster-api", name, kubeconfig=str(path)) for name in SIZES)
        for backend in [make_backend(contract_pool(spec)) for spec in specs] * 2:
            with pytest.raises(TransientError):
                backend.read()
        server.shutdown()
    assert len(requests) == 1
