from contextlib import suppress

import pytest

from adapter_providers.cluster_api.backend import MachineDeploymentBackend
from autoscaler_adapter.errors import AdapterError, NotFoundError, RefusedError, TransientError
from autoscaler_adapter.model.group import InstanceState
from autoscaler_adapter.pools.node_group import NodeGroup
from tests.contract.harness import Fault
from tests.contract.worlds.cluster_api import ClusterApiWorld
from tests.support.cluster_api import DELETE, GROUP, NAME_LABEL, Controllers, MemoryServer, provider_id

A, B, C = (provider_id(f"gpu-00{number}") for number in (1, 2, 3))
PENDING = "pending-machine://fleet/gpu-005"
ROLLOUTS = {
    "two sets": lambda fake: fake.add_set("gpu", 2, 1),
    "a newer, empty set": lambda fake: fake.add_set("gpu", 2, 0),
    "a template that no set has yet": lambda fake: change(
        fake, spec={"template": {"spec": {"version": "v2"}}}
    ),
    "v1beta1's counts": lambda fake: change(fake, status={"replicas": 3, "updatedReplicas": 1}),
    "the condition": lambda fake: change(
        fake, status={"conditions": [{"type": "RollingOut", "status": "True"}]}
    ),
}
FREEZES = {
    "the annotation": lambda fake: change(fake, metadata={"annotations": {f"{GROUP}/paused": ""}}),
    "the Cluster": lambda fake: fake.change("clusters", "workload", spec={"paused": True}),
    "v1beta1's condition": lambda fake: change(
        fake, status={"v1beta2": {"conditions": [{"type": "Paused", "status": "True"}]}}
    ),
}


def change(fake, **patch):
    fake.change("machinedeployments", "gpu", **patch)


def managed(world):
    pool = NodeGroup(world.pool, world.backend(), clock=world.clock)
    pool.step()
    return pool


def fail_at(world, method, nth, fault):
    calls = world.faults.calls
    calls.clear()
    world.faults.choose = lambda name: fault if (name, calls.count(name)) == (method, nth) else None


@pytest.fixture(params=["v1beta1", "v1beta2"])
def world(request):
    return ClusterApiWorld(3, Controllers(MemoryServer(request.param), request.param))


@pytest.mark.parametrize("hold", [*ROLLOUTS.values(), *FREEZES.values()], ids=[*ROLLOUTS, *FREEZES])
def test_nothing_is_deleted_during_a_rollout_or_a_pause_and_the_autoscaler_is_told_not_to_drain(world, hold):
    pool = managed(world)
    hold(world.controllers)
    (write,) = pool.delete([B])
    pool.step()
    assert "rolling out" in str(write.error) or "paused" in str(write.error)
    assert (world.target(), world.controllers.marked("gpu")) == (3, [])
    assert pool.state().min_size == pool.state().target == 3


def test_a_pool_grows_during_a_rollout_but_not_during_a_pause(world):
    ROLLOUTS["two sets"](world.controllers)
    world.backend().set_target(4)
    FREEZES["the Cluster"](world.controllers)
    with pytest.raises(RefusedError, match="Cluster is paused"):
        world.backend().set_target(5)
    assert world.target() == world.backend().read().max_size == 4


def test_an_old_set_that_is_empty_is_no_rollout(world):
    world.controllers.add_set("gpu", 0, 0)
    world.backend().delete(B)
    assert world.target() == 2


def test_a_size_that_the_topology_would_undo_is_refused(world):
    change(world.controllers, metadata={"labels": {f"topology.{GROUP}/deployment-name": "md-0"}})
    workers = {"machineDeployments": [{"name": "md-0", "replicas": 3}]}
    world.controllers.change("clusters", "workload", spec={"topology": {"workers": workers}})
    with pytest.raises(RefusedError, match="remove `replicas` from md-0"):
        world.backend().set_target(4)


@pytest.mark.parametrize("fault", Fault)
@pytest.mark.parametrize("write", [1, 2], ids=["mark", "scale-down"])
def test_a_crash_in_one_deletion_never_makes_its_machine_the_victim_of_the_next(world, write, fault):
    fail_at(world, "patch", write, fault)
    with pytest.raises(AdapterError):
        world.backend().delete(A)
    landed = world.target() == 2
    listed = {each.id: each.state for each in world.backend().read().instances}
    assert (listed[A] is InstanceState.DELETING) == landed
    world.backend().delete(C)
    world.settle()
    assert world.machines() == ({B} if landed else {A, B})
    assert (world.target(), world.controllers.marked("gpu")) == (len(world.machines()), [])


def test_a_deletion_that_is_cut_short_does_not_take_the_turn_of_the_one_before(world):
    backend = world.backend()
    backend.delete(C)
    fail_at(world, "patch", 2, Fault.TIMEOUT_BEFORE)
    with pytest.raises(TransientError):
        backend.delete(A)
    world.settle()
    assert (world.target(), world.machines()) == (2, {A, B})


def test_a_deletion_that_a_rollout_overtakes_takes_its_mark_back(world):
    fail_at(world, "patch", 2, Fault.TIMEOUT_BEFORE)
    with pytest.raises(TransientError):
        world.backend().delete(A)
    ROLLOUTS["two sets"](world.controllers)
    with pytest.raises(RefusedError):
        world.backend().delete(A)
    assert world.controllers.marked("gpu") == []


def test_a_refused_scale_down_takes_its_mark_back(world):
    fail_at(world, "patch", 2, Fault.DENIED)
    with pytest.raises(RefusedError):
        world.backend().delete(A)
    assert world.controllers.marked("gpu") == []


def test_a_machine_that_someone_else_marked_stops_the_deletion_of_another_but_not_its_own(world):
    world.controllers.change("machines", "gpu-001", metadata={"annotations": {DELETE: "yes"}})
    with pytest.raises(RefusedError, match="gpu-001 has the annotation"):
        world.backend().delete(B)
    world.backend().delete(A)
    world.settle()
    assert world.machines() == {B, C}


def test_a_deletion_that_the_autoscalers_own_provider_began_is_not_counted_again(world):
    world.controllers.change("machines", "gpu-002", metadata={"annotations": {DELETE: "2026-01-01"}})
    change(world.controllers, spec={"replicas": 2})
    world.backend().delete(B)
    world.settle()
    assert (world.target(), world.machines()) == (2, {A, C})


@pytest.mark.parametrize("order", [1, -1], ids=["delete, grow", "grow, delete"])
def test_the_machine_goes_even_if_a_growth_leaves_its_set_no_surplus(world, order):
    backend = world.backend()
    for call in [lambda: backend.delete(B), lambda: backend.set_target(world.target() + 1)][::order]:
        call()
    world.settle()
    assert len(world.machines()) == 3
    assert world.machines() & {A, B, C} == {A, C}


def test_without_the_right_to_delete_a_growth_waits_for_the_machine_set(world):
    world.faults.choose = lambda name: Fault.DENIED if name == "delete" else None
    backend = world.backend()
    backend.delete(B)
    with pytest.raises(TransientError):
        backend.set_target(3)
    world.settle()
    backend.set_target(3)
    world.settle()
    assert len(world.machines() - {B}) == 3


@pytest.fixture
def pool_with_a_pending_machine(world):
    pool = managed(world)
    pool.increase(1)
    pool.step()
    world.controllers.scale("gpu")
    world.clock.now += 2
    pool.step()
    assert [each.id for each in pool.state().instances if each.state is InstanceState.CREATING] == [PENDING]
    return pool


def test_a_machine_that_is_asked_for_under_both_of_its_ids_goes_once(world, pool_with_a_pending_machine):
    pool = pool_with_a_pending_machine
    pool.delete([PENDING])
    world.controllers.provision("gpu", join=False)
    fail_at(world, "patch", 1, Fault.THROTTLED)
    pool.step()
    with suppress(RefusedError):
        pool.delete([provider_id("gpu-005")])
    for _ in range(4):
        pool.step()
        world.settle()
        world.clock.now += 60
    assert (world.target(), pool.state().target, world.machines()) == (3, 3, {A, B, C})


def test_a_pending_machine_that_became_a_node_while_its_deletion_waited_stays(
    world, pool_with_a_pending_machine
):
    pool = pool_with_a_pending_machine
    (write,) = pool.delete([PENDING])
    world.settle()
    pool.step()
    assert "has become node node-gpu-005" in str(write.error)
    assert (len(world.machines()), pool.state().target) == (4, 4)


@pytest.mark.parametrize("phase", ["Failed", "Provisioning"])
def test_a_reason_is_a_failure_in_any_phase(world, pool_with_a_pending_machine, phase):
    world.controllers.sold_out = True
    world.controllers.provision("gpu")
    world.controllers.change("machines", "gpu-005", status={"phase": phase})
    failures = [each.failure for each in world.backend().read().instances if each.failure]
    assert [(each.code, each.out_of_capacity) for each in failures] == [("InsufficientResources", True)]


def test_a_message_alone_is_no_failure(world, pool_with_a_pending_machine):
    why = {"failureMessage": "retrying"}
    why = why if world.controllers.version == "v1beta1" else {"deprecated": {"v1beta1": why}}
    world.controllers.change("machines", "gpu-005", status={"phase": "Provisioning", **why})
    assert not any(each.failure for each in world.backend().read().instances)


def test_a_failed_machine_that_has_a_node_is_not_offered_for_deletion_without_a_drain(world):
    world.controllers.change("machines", "gpu-001", status={"phase": "Failed"})
    assert not any(each.failure for each in world.backend().read().instances)


def test_a_failed_machine_of_a_pool_at_its_minimum_is_replaced():
    world = ClusterApiWorld(0, Controllers(MemoryServer()))
    change(world.controllers, spec={"replicas": 1})
    world.sold_out = True
    world.settle()
    (failed,) = world.backend().read().instances
    world.backend().delete(failed.id)
    world.sold_out = False
    world.settle()
    world.settle()
    assert world.target() == len(world.machines()) == 1


def test_a_machine_of_another_deployment_that_the_selector_matches_is_not_ours(world):
    for plural, name in (("machinesets", "other-1"), ("machines", "other-004")):
        world.controllers.change(plural, name, metadata={"labels": {NAME_LABEL: "gpu"}})
    world.backend().delete(world.foreign_id)
    assert {each.id for each in world.backend().read().instances} == {A, B, C}
    assert world.target() == 3


def test_an_upgrade_that_removes_the_version_in_use_is_followed(world):
    backend, server = MachineDeploymentBackend(world.pool, world.controllers.client), world.controllers.client
    backend.read()
    server.version = "v1beta1" if server.version == "v1beta2" else "v1beta2"
    with pytest.raises(NotFoundError):
        backend.read_fresh()
    assert backend.read().target == 3
    server.version = "v1alpha4"
    with suppress(NotFoundError):
        backend.read_fresh()
    with pytest.raises(NotFoundError, match="management cluster"):
        backend.read()


@pytest.mark.parametrize(("rollout", "target"), [("the condition", 3), ("two sets", 4)])
def test_spec_paused_stops_only_rollouts(world, rollout, target):
    change(world.controllers, spec={"paused": True})
    ROLLOUTS[rollout](world.controllers)
    world.backend().set_target(4)
    with suppress(RefusedError):
        world.backend().delete(B)
    assert world.target() == target
