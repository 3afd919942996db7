import socket

import pytest

from adapter_providers.azure.api import Api
from adapter_providers.azure.settings import Settings
from tests.contract.harness import Clock, Faults
from tests.support.azure_server import serving_azure
from tests.support.fake_azure import SUBSCRIPTION, FakeAzure


@pytest.fixture(autouse=True)
def _on_loopback(monkeypatch):
    """A call that the SDK would send anywhere else fails the test before it leaves."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"a call to {host}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


@pytest.fixture
def azure(monkeypatch):
    """A resource group on loopback. Its `api` reaches it through the real SDK."""
    cloud = FakeAzure(clock := Clock())
    cloud.clock, cloud.faults, cloud.api = clock, Faults(), Api(Settings(SUBSCRIPTION), clock)
    with serving_azure(cloud, cloud.faults, monkeypatch):
        yield cloud
