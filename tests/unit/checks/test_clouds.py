"""The real SDK against stand-ins on loopback."""

import pytest

from tests.support.catalogue_server import stand_in
from tests.support.commands_in_files import config, finding_ids, findings, manifest
from tests.support.fake_aws import REGION
from tests.support.moto_server import Moto

BACKEND = {"type": "aws-asg", "name": "workers", "region": REGION}
SETUP = manifest(), config(top={"pools": {"gpu": {"backend": BACKEND}}})
REFUSAL = (
    403,
    "<Response><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors>"
    "<Error><Code>AccessDenied</Code></Error></Response>",
)


@pytest.fixture
def refusing_cloud(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    with stand_in(monkeypatch) as server:
        server.faults += [REFUSAL] * 20
        yield server


def test_a_back_ends_group_must_exist(monkeypatch):
    moto = Moto(monkeypatch)
    # On a busy machine, moto's catalogue may answer too late.
    options = "--silence", "catalogue-unavailable"
    assert finding_ids(*SETUP, options=options) == ["backend-unreadable"]
    moto.add_group("workers")
    assert finding_ids(*SETUP, options=options) == []


def test_a_refusal_is_an_error_of_the_back_end_and_a_warning_of_the_catalogue(refusing_cloud):
    denied, unavailable = findings(*SETUP, options=())
    assert (denied["id"], denied["level"]) == ("backend-denied", "error")
    assert "DescribeAutoScalingGroups" in denied["message"]
    assert (unavailable["id"], unavailable["level"]) == ("catalogue-unavailable", "warning")


def test_offline_asks_no_cloud(refusing_cloud):
    assert (findings(*SETUP), refusing_cloud.requests) == ([], [])
