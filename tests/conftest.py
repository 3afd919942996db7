"""Keeps every test on loopback, away from real credentials, and repeatable."""

import logging
import os

import pytest
from hypothesis import HealthCheck, settings

from adapter_providers.groups import accounts

_AMBIENT = (
    "ARM_ AUTOSCALER_ADAPTER_ AWS_ AZURE_ CLOUDRIFT_ EXOSCALE_ GOOGLE_ HCLOUD_ KUBE OCI_ OS_ OVH_ VERDA_"
)
for name in list(os.environ):
    if name.startswith(tuple(_AMBIENT.split())) or name.lower().endswith("_proxy"):
        del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AZURE_TOKEN_CREDENTIALS="EnvironmentCredential",  # The default chain would ask the instance metadata.
    CLOUDSDK_CONFIG=os.devnull,
    NO_GCE_CHECK="true",
    OCI_CONFIG_FILE=os.path.join(os.devnull, "absent"),  # noqa: PTH118
)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _forget_log_handlers():
    """A command that ran in this process leaves handlers on a stream that is closed by now."""
    yield
    for name in ("autoscaler_adapter", "adapter_providers"):
        logging.getLogger(name).handlers.clear()


@pytest.fixture(autouse=True)
def _forget_shared_clients():
    """A client that an earlier test left to the garbage collector points at that test's server."""
    accounts._made.clear()
