import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.model.config import AwsSearch, GcpSearch
from autoscaler_adapter.model.pool import Account, BackendSpec
from autoscaler_adapter.telemetry.metrics import Metrics
from autoscaler_adapter.wiring.backends import MeasuredBackend, make_backend, make_source
from tests.contract.harness import Faults, contract_pool
from tests.support.fake_gcp import REGION, ZONES, FakeCompute, regional, zonal
from tests.support.gcp_server import serving_compute
from tests.support.moto_server import Moto
from tests.support.scripted import ScriptedBackend


def test_a_simulated_pool_starts_at_its_minimum():
    assert len(make_backend(contract_pool(BackendSpec(), min_size=2)).read().instances) == 2


def test_no_cloud_sdk_is_imported_before_a_pool_needs_it():
    code = "import sys, autoscaler_adapter.wiring.backends; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"boto3", "google.auth", "kubernetes"} & set(modules.split())


@pytest.mark.parametrize(
    ("kind", "fix"),
    [
        ("claudie", "MANAGER_HOSTNAME"),
        ("cluster-api", "--kubeconfig"),
        ("gcp-instance-group", "backend.zone"),
    ],
)
def test_a_back_end_that_lacks_a_setting_names_it(kind, fix):
    with pytest.raises(RefusedError, match=fix):
        make_backend(contract_pool(BackendSpec(kind)))


def test_an_auto_scaling_group_takes_the_pools_name_and_region_unless_config_names_others(monkeypatch):
    moto = Moto(monkeypatch)
    moto.add_group("gpu", 1)
    moto.add_group("named", 2)
    named = contract_pool(BackendSpec("aws-asg", "named", "us-east-1"), account=Account("aws", "eu-west-1"))
    assert make_backend(contract_pool(BackendSpec("aws-asg"))).read().target == 1
    assert make_backend(named).read().target == 2


def test_a_discovered_auto_scaling_group_can_be_resized(monkeypatch):
    moto = Moto(monkeypatch)
    moto.add_group("gpu", tags={"ours": "yes"})
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    (spec,) = make_source(AwsSearch(tags={"ours": ""})).discover().pools
    make_backend(replace(contract_pool(spec.backend), spec=spec)).set_target(2)
    assert len(moto.group("gpu")["Instances"]) == 2


def test_an_instance_group_is_in_the_pools_zone_unless_config_names_a_place(monkeypatch):
    compute, account = FakeCompute(), Account("gcp", REGION, ZONES[0])
    for size, ref in enumerate((zonal("gpu"), zonal("gpu", ZONES[1]), regional("gpu"))):
        compute.add_group(ref, size)
    with serving_compute(compute, Faults(), monkeypatch):
        for size, place in enumerate(({}, {"zone": ZONES[1]}, {"region": REGION})):
            pool = contract_pool(BackendSpec("gcp-instance-group", **place), account=account)
            assert make_backend(pool).read().target == size
        (spec,) = make_source(GcpSearch(name_prefix="g", zone=ZONES[1])).discover().pools
        assert make_backend(replace(pool, spec=spec, backend=spec.backend)).read().target == 1


def test_a_fresh_read_is_forwarded_and_falls_back_on_read():
    plain = ScriptedBackend()
    sharing = SimpleNamespace(
        set_target=print, delete=print, read=lambda: "listed", read_fresh=lambda: "asked now"
    )
    assert MeasuredBackend(plain, "a", Metrics(tuple)).read_fresh() == plain.read()
    assert MeasuredBackend(sharing, "a", Metrics(tuple)).read_fresh() == "asked now"
