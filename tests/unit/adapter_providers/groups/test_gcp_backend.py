import uuid

import pytest

from adapter_providers.gcp.backend import InstanceGroupBackend
from adapter_providers.gcp.operations import DOUBT_SECONDS
from autoscaler_adapter.errors import (
    DeniedError,
    NotFoundError,
    OutOfCapacityError,
    RefusedError,
    TransientError,
)
from autoscaler_adapter.model.group import InstanceState
from tests.contract.harness import Fault
from tests.support.fake_gcp import SOLD_OUT, failed_attempt, regional, zonal

GPU = zonal("gpu")


@pytest.fixture
def backend(gcp):
    gcp.add_group(GPU, 3)
    return InstanceGroupBackend(gcp.api, GPU, gcp.clock)


def fail(gcp, call, fault):
    gcp.faults.choose = lambda name: fault if name == call else None


def test_every_page_of_machines_is_read_with_the_ids_that_nodes_have(backend):
    assert [each.id for each in backend.read().instances] == [
        f"gce://demo-project/europe-west4-a/gpu-000{number}" for number in (1, 2, 3)
    ]


def test_a_missing_group_is_not_found(gcp):
    with pytest.raises(NotFoundError, match="instance group typo"):
        InstanceGroupBackend(gcp.api, zonal("typo")).read()


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ({"currentAction": "CREATING_WITHOUT_RETRIES"}, InstanceState.CREATING),
        ({"currentAction": "RECREATING"}, InstanceState.CREATING),
        ({"currentAction": "VERIFYING"}, InstanceState.RUNNING),
        ({"currentAction": "ABANDONING"}, InstanceState.DELETING),
        ({"currentAction": "NONE", "targetStatus": "DELETED"}, InstanceState.DELETING),
        ({"currentAction": "NONE", "targetStatus": "SUSPENDED"}, None),
    ],
)
def test_only_a_machine_that_the_size_counts_is_ever_deleted(gcp, backend, fields, state):
    first = backend.read().instances[0].id
    gcp.machines[GPU][0].update(fields)
    assert {each.id: each.state for each in backend.read_fresh().instances}.get(first) == state
    backend.delete(first)
    assert bool(gcp.operations) == (state in (InstanceState.CREATING, InstanceState.RUNNING))


@pytest.mark.parametrize(
    ("action", "status", "codes", "wanted"),
    [
        ("CREATING", "", ["ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS"], (0, True)),
        ("CREATING", "", ["NOVEL", "QUOTA_EXCEEDED"], (1, True)),
        ("CREATING", "STOPPING", ["IP_SPACE_EXHAUSTED"], (0, False)),
        ("CREATING", "STAGING", ["NOVEL"], (0, False)),
        ("CREATING", "STOPPING", ["NOVEL"], None),
        ("RECREATING", "RUNNING", ["QUOTA_EXCEEDED"], None),
        ("NONE", "", ["QUOTA_EXCEEDED"], None),
    ],
)
def test_an_error_fails_only_a_machine_that_has_not_come_up(gcp, backend, action, status, codes, wanted):
    attempt = failed_attempt(*({"code": code, "message": "why"} for code in codes))
    gcp.machines[GPU][0].update(currentAction=action, instanceStatus=status, lastAttempt=attempt)
    failure = backend.read().instances[0].failure
    assert (failure and (codes.index(failure.code), failure.out_of_capacity)) == wanted


def short_of_a_zone(gcp, machines):
    ref = regional("gpu")
    gcp.add_group(ref, machines)
    gcp.managers[ref]["targetSize"] += 1
    gcp.machines[ref].append(
        {"name": "new", "currentAction": "CREATING", "lastAttempt": failed_attempt(SOLD_OUT)}
    )
    return InstanceGroupBackend(gcp.api, ref)


def test_a_machine_that_found_no_zone_fails_its_unit_which_an_empty_group_can_give_up(gcp):
    backend = short_of_a_zone(gcp, 0)
    state = backend.read()
    assert (state.target, state.instances, state.failure.out_of_capacity) == (1, (), True)
    backend.set_target(0)
    assert backend.read().target == 0


def test_gcp_is_never_left_to_choose_between_such_a_unit_and_a_machine(gcp):
    with pytest.raises(RefusedError, match="would let GCP remove"):
        short_of_a_zone(gcp, 1).set_target(1)


def test_a_long_operation_is_followed_and_not_sent_again(gcp, backend):
    gcp.waits_until_done = 3
    for _ in range(2):
        with pytest.raises(TransientError, match="under way"):
            backend.set_target(4)
    backend.set_target(4)
    assert (gcp.faults.calls.count("resize"), backend.read().target) == (1, 4)


def test_a_repeat_keeps_its_request_id_and_a_new_write_gets_a_new_one(gcp, backend):
    fail(gcp, "resize", Fault.TIMEOUT_AFTER)
    with pytest.raises(TransientError):
        backend.set_target(4)
    fail(gcp, "resize", None)
    backend.set_target(4)
    assert [uuid.UUID(key).version for key in gcp.operations] == [4]
    backend.delete(backend.read().instances[0].id)
    backend.set_target(4)
    assert (len(gcp.operations), backend.read().target) == (3, 4)


def test_a_growth_that_may_still_land_cannot_turn_the_next_resize_into_a_shrink(gcp, backend):
    fail(gcp, "resize", Fault.TIMEOUT_AFTER)
    with pytest.raises(TransientError):
        backend.set_target(5)
    fail(gcp, "resize", None)
    with pytest.raises(TransientError, match="waiting to see"):
        backend.set_target(3)
    gcp.settle(GPU)
    gcp.clock.now += DOUBT_SECONDS
    with pytest.raises(RefusedError, match="would let GCP remove"):
        backend.set_target(3)


def test_a_write_is_confirmed_without_the_permission_to_wait(gcp, backend):
    fail(gcp, "wait", Fault.DENIED)
    with pytest.raises(TransientError, match="has begun"):
        backend.set_target(4)
    gcp.settle(GPU)
    backend.set_target(4)
    assert (len(gcp.operations), backend.read().target) == (1, 4)


@pytest.mark.parametrize(
    ("code", "status", "kind"),
    [
        ("QUOTA_EXCEEDED", 403, OutOfCapacityError),
        ("ZONE_RESOURCE_POOL_EXHAUSTED", 503, OutOfCapacityError),
        ("RATE_LIMIT_EXCEEDED", 403, TransientError),
        ("RESOURCE_NOT_READY", 400, TransientError),
        ("NOVEL", 500, TransientError),
        ("PERMISSIONS_ERROR", 403, DeniedError),
        ("INVALID_USAGE", 400, RefusedError),
    ],
)
def test_an_operation_that_ends_in_an_error_is_classed_and_its_retry_is_a_new_request(
    gcp, backend, code, status, kind
):
    gcp.next_operation_error = {"error": {"errors": [{"code": code}]}, "httpErrorStatusCode": status}
    with pytest.raises(kind, match=code) as raised:
        backend.set_target(4)
    assert raised.type is kind
    backend.set_target(4)
    assert backend.read().target == 4
