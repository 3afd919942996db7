import subprocess
import sys
from collections import Counter
from contextlib import suppress

import pytest

from adapter_providers.azure.backend import ScaleSetBackend
from autoscaler_adapter.errors import (
    ConflictError,
    DeniedError,
    OutOfCapacityError,
    RefusedError,
    TransientError,
)
from autoscaler_adapter.model.group import InstanceState
from tests.contract.harness import Clock, Fault, Faults, FaultyCalls
from tests.support.fake_azure import SUBSCRIPTION, FakeAzure, Machine, ref

RUNNING, CREATING = InstanceState.RUNNING, InstanceState.CREATING
PREFIX = (
    f"azure:///subscriptions/{SUBSCRIPTION}/resourceGroups/mc_prod_westeurope/providers/Microsoft.Compute"
)


def backend(azure, name="gpu"):
    return ScaleSetBackend(azure.api, ref(name), azure.clock)


def refuse(azure, call, reply):
    azure.faults.choose = lambda name: reply if name == call else None


@pytest.fixture
def in_memory():
    cloud = FakeAzure(clock := Clock())
    cloud.clock, cloud.faults = clock, Faults()
    cloud.api = FaultyCalls(cloud, cloud.faults)
    return cloud


@pytest.mark.parametrize(
    ("flexible", "last"),
    [(False, "virtualMachineScaleSets/Gpu/virtualMachines/6"), (True, "virtualMachines/Gpu_00000006")],
)
def test_ids_have_only_the_resource_group_in_lower_case_and_every_page_is_read(azure, flexible, last):
    azure.add("Gpu", 7, flexible=flexible)
    instances = backend(azure, "Gpu").read().instances
    assert (len(instances), instances[-1].id) == (7, f"{PREFIX}/{last}")


@pytest.mark.parametrize("flexible", [False, True])
def test_only_a_failed_machine_that_does_not_run_is_a_failed_launch(azure, flexible):
    cases = [
        (Machine("Creating"), CREATING, None),
        (Machine("Deleting", "running"), InstanceState.DELETING, None),
        (Machine("Succeeded", "deallocated"), RUNNING, None),
        (Machine("Failed", "running", "VMExtensionProvisioningError"), RUNNING, None),
        (Machine("Failed", "unknown", "InternalOperationError"), RUNNING, None),
        (Machine("Failed", properties={"instanceView": None, "provisioningState": "Failed"}), RUNNING, None),
        (Machine("Failed", "", "AllocationFailed"), CREATING, ("AllocationFailed", True)),
        (Machine("Failed", "stopped", "OSProvisioningTimedOut"), CREATING, ("OSProvisioningTimedOut", False)),
    ]
    azure.add("gpu", 7, flexible=flexible).machines = {str(n): case[0] for n, case in enumerate(cases)}
    assert [
        (each.state, each.failure and (each.failure.code, each.failure.out_of_capacity))
        for each in backend(azure).read().instances
    ] == [case[1:] for case in cases]


def test_a_machine_that_is_being_updated_keeps_its_state(in_memory):
    group, pool = in_memory.add("gpu", 1), backend(in_memory)
    pool.set_target(2)
    pool.read()
    for machine in group.machines.values():
        machine.state = "Updating"
    assert [each.state for each in pool.read_fresh().instances] == [RUNNING, CREATING]


@pytest.mark.parametrize(
    ("reply", "kind", "text"),
    [
        ((409, "OperationNotAllowed", "exceeding approved Cores quota"), OutOfCapacityError, "Cores quota"),
        ((409, "SkuNotAvailable", "not in westeurope"), OutOfCapacityError, "not in westeurope"),
        ((409, "OperationNotAllowed", "it is being moved"), TransientError, "409 OperationNotAllowed"),
        ((429, "OperationNotAllowed", "call quota is used up"), TransientError, "429"),
        ((403, "LinkedAuthorizationFailed", "subnets/join/action"), DeniedError, "subnets/join/action"),
        ((409, "ScopeLocked", "remove the lock"), DeniedError, "remove the lock"),
        ((400, "InvalidParameter", "customData"), RefusedError, "400 InvalidParameter$"),
    ],
)
def test_a_refused_growth_has_the_class_of_its_cause(azure, reply, kind, text):
    azure.add("gpu")
    refuse(azure, "resize", reply)
    with pytest.raises(kind, match=text) as raised:
        backend(azure).set_target(1)
    assert (type(raised.value), azure.faults.calls.count("resize")) == (kind, 1)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (("OperationNotAllowed", "over Quota"), ("OperationNotAllowed: over Quota", True)),
        (("VMExtensionProvisioningError", "token=s3cret"), ("VMExtensionProvisioningError; Azure's", False)),
    ],
)
def test_a_growth_that_makes_no_machine_fails_with_its_operations_error(azure, error, expected):
    azure.lists_machines_late, azure.stock_out = True, error
    azure.add("gpu", 1)
    pool = backend(azure)
    pool.set_target(3)
    assert pool.read().failure is None
    azure.settle("gpu", sold_out=True)
    failure = pool.read_fresh().failure
    assert (failure.message[: len(expected[0])], failure.out_of_capacity) == expected
    assert "s3cret" not in failure.message
    pool.set_target(1)
    assert (pool.read().target, pool.read().failure) == (1, None)


def test_without_the_right_to_read_operations_the_set_is_still_read(azure, caplog):
    azure.lists_machines_late = True
    azure.add("gpu")
    pool = backend(azure)
    refuse(azure, "operation", Fault.DENIED)
    pool.set_target(1)
    assert pool.read_fresh().target == pool.read_fresh().target == azure.faults.calls.count("operation") == 1
    assert "a failed launch will show late" in caplog.text


def test_a_resize_does_not_overwrite_a_change_made_since_its_read(azure):
    group = azure.add("gpu", 1)

    def someone_else_is_first(call):
        if call == "resize":
            azure.resize(ref("gpu"), 5, "")

    azure.faults.choose = someone_else_is_first
    with pytest.raises(ConflictError):
        backend(azure).set_target(2)
    assert group.capacity == 5


def test_the_capacity_is_not_lowered_while_a_machine_may_still_come(in_memory):
    in_memory.lists_machines_late = True
    group, pool = in_memory.add("gpu", 1), backend(in_memory)
    pool.set_target(3)
    with pytest.raises(TransientError, match="may still come"):
        pool.set_target(1)
    assert group.capacity == 3


@pytest.mark.parametrize("lists_late", [False, True])
@pytest.mark.parametrize("lowers_late", [False, True])
def test_a_delete_during_a_growth_takes_one_off_whenever_azure_does(in_memory, lists_late, lowers_late):
    in_memory.lists_machines_late, in_memory.lowers_capacity_late = lists_late, lowers_late
    group, pool = in_memory.add("gpu", 2), backend(in_memory)
    pool.set_target(4)
    pool.delete(group.provider_id("0"))
    assert (pool.read().target, pool.read().failure) == (3, None)
    if lowers_late:
        with pytest.raises(TransientError, match="off its capacity"):
            pool.set_target(5)
        in_memory.settle("gpu")
    pool.set_target(5)
    in_memory.settle("gpu")
    assert len(group.machines) == pool.read().target == 5


def test_a_protected_machine_is_not_deleted(azure):
    group = azure.add("gpu", 1)
    group.machines["0"].properties = {"protectionPolicy": {"protectFromScaleSetActions": True}}
    with pytest.raises(RefusedError, match="protected"):
        backend(azure).delete(group.provider_id("0"))
    assert group.staying() == ["0"]


def test_a_single_placement_group_caps_the_pool(azure):
    azure.add("gpu", properties={"singlePlacementGroup": True})
    assert backend(azure).read().max_size == 100


@pytest.mark.parametrize(
    ("name", "properties", "text"), [("gpu", {"overprovision": True}, "overprov"), ("GPU", {}, "spelt GPU")]
)
def test_a_set_that_cannot_be_a_pool_is_not_grown(in_memory, name, properties, text):
    group = in_memory.add(name, properties=properties)
    with pytest.raises(RefusedError, match=text):
        backend(in_memory).set_target(1)
    assert group.capacity == 0


@pytest.mark.parametrize("call", ["scale_set", "members", "resize"])
def test_no_call_is_made_until_retry_after_has_passed(azure, call):
    azure.add("gpu"), azure.add("other")
    pool, other = backend(azure), backend(azure, "other")
    refuse(azure, call, (429, "OperationNotAllowed", "", "40"))
    with pytest.raises(TransientError) as raised:
        pool.set_target(1)
    assert raised.value.retry_after == 40
    azure.faults.calls.clear()
    refuse(azure, None, None)
    azure.clock.now += 39
    for attempt in (lambda: pool.set_target(1), other.read, lambda: azure.api.scale_sets("any")):
        with pytest.raises(TransientError, match="Retry-After"):
            attempt()
    assert not azure.faults.calls
    azure.clock.now += 1
    pool.set_target(1)
    assert pool.read().target == 1


def test_a_pool_that_is_resized_without_pause_keeps_to_the_limits_and_holds_up_no_other(in_memory):
    in_memory.lists_machines_late = True
    in_memory.add("gpu"), in_memory.add("other")
    pool, other = backend(in_memory), backend(in_memory, "other")
    for size in range(1, 301):
        with suppress(TransientError):
            pool.set_target(size)
        with suppress(TransientError):
            pool.read_fresh()
        assert other.read().target == 0
        in_memory.clock.now += 2
    assert not in_memory.throttled
    assert in_memory.faults.calls.count("resize") >= 40


def test_fifty_pools_at_rest_share_two_listings_a_minute(in_memory):
    pools = [backend(in_memory, in_memory.add(f"gpu{number}", 1).name) for number in range(50)]
    for second in range(0, 660, 10):
        if second == 60:
            in_memory.faults.calls.clear()
        in_memory.clock.now = second
        assert [pool.read().target for pool in pools] == [1] * 50
    assert Counter(in_memory.faults.calls) == {"scale_sets": 20, "uniform_members": 100}


def test_the_sdk_is_not_imported_before_the_first_call():
    script = (
        "import sys, adapter_providers.azure.backend, adapter_providers.azure.discovery as found;"
        "found.for_search(found.AzureSearch(resource_group='group'));"
        "sys.exit('azure' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
