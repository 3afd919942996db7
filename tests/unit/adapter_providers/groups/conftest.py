import pytest

from adapter_providers.gcp.api import Api
from autoscaler_adapter.model.pool import Account
from tests.contract.harness import Clock, Faults
from tests.support.fake_gcp import FakeCompute
from tests.support.gcp_server import serving_compute


@pytest.fixture
def gcp(monkeypatch):
    """A project on loopback. Its `api` reaches it through the real client."""
    compute = FakeCompute()
    compute.clock, compute.faults, compute.api = Clock(), Faults(), Api(Account("gcp"))
    with serving_compute(compute, compute.faults, monkeypatch):
        yield compute
