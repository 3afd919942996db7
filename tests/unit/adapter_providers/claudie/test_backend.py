import pytest

from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.model.group import InstanceState
from tests.support.claudie_manager import (
    JOINED,
    MARK,
    MARKED,
    READ,
    RESIZE,
    SOLD_OUT,
    Code,
    StatusError,
    Task,
)
from tests.support.claudie_wire import SECRET

RUNNING, CREATING, DELETING = InstanceState.RUNNING, InstanceState.CREATING, InstanceState.DELETING


def writes(scene):
    return [method for method, _ in scene.fake.calls if method != READ]


def test_changes_are_held_while_a_task_runs_and_applied_when_the_manager_is_idle(scene):
    scene.fake.task = Task("refresh")
    scene.delete(2)
    scene.pool.increase(2)
    scene.step(200)
    assert (scene.pool.state().target, scene.gpu.target, scene.failed()) == (4, 3, [])
    second = scene.gpu.nodes[1]
    scene.run(25)
    assert len(scene.listed(RUNNING)) == scene.gpu.target == 4
    assert second not in scene.gpu.nodes


def test_a_growth_that_never_goes_through_is_a_failed_launch(scene):
    scene.fake.task = Task("refresh")
    scene.pool.increase(2)
    scene.step(901)
    assert [each.state for each in scene.failed()] == [CREATING] * 2
    assert "running a task" in scene.failed()[0].failure.message


@pytest.mark.parametrize(
    "error",
    [
        StatusError(Code.INTERNAL, "cluster has on going changes, try again later"),
        StatusError(Code.ABORTED),
        StatusError(Code.UNAVAILABLE),
    ],
)
def test_a_write_that_loses_a_race_is_made_again(scene, error):
    def intercept(method, effect):
        if method != READ and errors:
            raise errors.pop()
        return effect()

    errors, scene.fake.intercept = [error, error], intercept
    scene.delete(1)
    scene.run()
    assert (scene.nodes(), scene.gpu.target, scene.decrements()) == ([2, 3], 2, [True])


def test_a_growth_whose_reply_was_lost_does_not_wait_for_its_own_task(scene):
    scene.after_the_loss = scene.fake.tick
    scene.lose_the_reply_to(RESIZE)
    scene.pool.increase(1)
    scene.step()
    scene.step()
    assert scene.fake.task
    assert not scene.pool.operations()


def test_a_mark_whose_reply_was_lost_lowers_the_target_once(scene):
    scene.lose_the_reply_to(MARK)
    scene.delete(2)
    scene.run()
    assert (scene.nodes(), scene.gpu.target, scene.decrements()) == ([1, 3], 2, [True])


def test_so_does_one_that_was_erased_before_anyone_saw_it(scene):
    scene.pool.increase(2)
    scene.step()
    scene.after_the_loss = scene.fake.settle
    scene.lose_the_reply_to(MARK)
    victim = scene.gpu.nodes[1]
    scene.delete(2)
    scene.run()
    assert (len(scene.nodes()), scene.gpu.target, scene.decrements()) == (4, 4, [True, False])
    assert victim not in scene.gpu.nodes


@pytest.mark.parametrize("restart", [False, True])
def test_a_mark_that_a_scale_up_erased_is_made_again_without_the_decrement(scene, restart):
    scene.delete(2)
    scene.step()
    if restart:
        scene.restart()
    scene.grow_the_other_pool()
    assert scene.gpu.nodes[1].status == JOINED
    scene.fake.task = Task("refresh")
    scene.step(200)
    assert (scene.listed(DELETING), scene.pool.state().target) == ([scene.id(2)], 2)
    scene.run()
    assert (scene.nodes(), scene.gpu.target, scene.decrements()) == ([1, 3], 2, [True, False])


def test_a_node_whose_mark_was_lost_in_a_restart_counts_again_and_can_be_deleted_again(scene):
    scene.delete(2)
    scene.step()
    scene.grow_the_other_pool()
    scene.restart()
    assert (len(scene.listed(RUNNING)), scene.pool.state().target) == (3, 3)
    scene.delete(2)
    scene.run()
    assert (scene.nodes(), scene.gpu.target, scene.decrements()) == ([1, 3], 2, [True, False])


@pytest.mark.parametrize(("same_address", "seconds"), [(False, 100), (True, 400)])
def test_a_new_node_with_the_name_of_a_deleted_one_is_not_marked(scene, same_address, seconds):
    address = scene.gpu.nodes[1].address
    scene.delete(2)
    scene.step()
    scene.fake.settle()
    scene.gpu.target = 3
    scene.fake.settle()
    if same_address:
        scene.gpu.nodes[-1].address = address
    scene.step(seconds)
    scene.run()
    assert (scene.nodes(), scene.decrements()) == ([1, 3, 2], [True])


def test_a_dry_run_does_not_restore_another_adapters_mark(scene):
    scene.manager.forbid_writes()
    scene.gpu.nodes[0].status = MARKED
    scene.step()
    scene.grow_the_other_pool()
    scene.run()
    assert writes(scene) == []


@pytest.mark.parametrize("pushed_aside", [False, True])
def test_new_nodes_are_listed_from_the_running_task_with_their_names(scene, pushed_aside):
    scene.pool.increase(1)
    scene.step()
    for _ in range(2):
        scene.fake.tick()
        scene.fake.task.pushed_aside = pushed_aside
        scene.step()
        new = scene.pool.state().instances[3:]
        assert [(each.id, each.node_name, each.state) for each in new] == [
            ("claudie://gpu-y1lzsl0-04", "gpu-y1lzsl0-04", CREATING)
        ]
    scene.run()
    assert len(scene.listed(RUNNING)) == 4


def test_a_node_that_claudie_removes_by_itself_reads_as_deleting(scene):
    scene.fake.task = Task("delete", scene.gpu.id, scene.gpu.nodes[:1])
    for _ in range(2):
        scene.step()
        assert scene.listed(DELETING) == [scene.id(1)]
        scene.fake.tick()


@pytest.mark.parametrize("version", [(0, 10), (0, 13), (0, 15)])
@pytest.mark.parametrize("joined", [False, True])
def test_a_failed_task_is_a_failed_launch_that_can_be_given_up(make_scene, version, joined):
    scene = make_scene(version)
    scene.pool.increase(2)
    scene.step()
    for _ in range(1 + joined):
        scene.fake.tick()
    scene.fake.launch_error = SOLD_OUT
    scene.fake.tick()
    scene.step()
    assert [(each.state, each.failure.out_of_capacity) for each in scene.failed()] == [(CREATING, True)] * 2
    assert SECRET not in repr(scene.pool.state())
    scene.pool.delete([each.id for each in scene.failed()])
    scene.run()
    assert (scene.nodes(), scene.gpu.target, scene.pool.state().target) == ([1, 2, 3], 3, 3)


@pytest.mark.parametrize("saw_the_task", [False, True])
def test_a_target_that_the_manager_reset_unseen_is_a_failed_launch(scene, saw_the_task):
    scene.fake.launch_error = "ssh: no route to host"
    scene.pool.increase(2)
    scene.step()
    if saw_the_task:
        scene.fake.tick()
        scene.step()
    scene.fake.settle()
    assert scene.gpu.target == 3
    scene.step(60)
    assert len(scene.failed()) == 2
    assert scene.pool.state().paused


def test_an_earlier_failure_that_the_manager_still_counts_does_not_fail_a_new_growth(make_scene):
    scene = make_scene((0, 13))
    scene.fake.failures[scene.gpu.id] = 1
    scene.step()
    scene.pool.increase(1)
    scene.step()
    assert scene.failed() == []
    scene.fake.failures[scene.gpu.id] = 2
    scene.step()
    assert [each.failure.code for each in scene.failed()] == ["ScaleUpFailed"]


def test_a_pool_that_had_a_fixed_count_is_resized_from_the_nodes_that_it_has(scene):
    scene.gpu.target = 0
    scene.restart()
    scene.delete(1)
    scene.run()
    assert (scene.nodes(), scene.decrements()) == ([2, 3], [False])
    scene.pool.increase(1)
    scene.run()
    assert len(scene.nodes()) == 3


def test_the_target_never_goes_below_the_nodes_that_are_being_built(scene):
    scene.pool.increase(2)
    scene.step()
    scene.fake.tick()
    (write,) = scene.pool.decrease(-2)
    scene.run()
    assert "below the 5 nodes" in str(write.error)
    assert scene.gpu.target == scene.pool.state().target == 5


@pytest.mark.parametrize("delta", [0, -1])
def test_an_increase_must_add_something(scene, delta):
    with pytest.raises(RefusedError):
        scene.pool.increase(delta)


def test_no_node_is_marked_in_a_pool_that_is_no_longer_autoscaled(scene):
    (write,) = scene.delete(1)
    scene.gpu.max = 0
    scene.step()
    assert "no autoscaled pool" in str(write.error)
    assert writes(scene) == []


def test_the_clusters_api_endpoint_is_never_marked(scene):
    scene.gpu.nodes[0].serves_api = True
    (write,) = scene.delete(1)
    scene.step()
    assert "API endpoint" in str(write.error)
    assert writes(scene) == []


def test_new_bounds_in_the_manifest_hold_at_once(scene):
    scene.gpu.min, scene.gpu.max = 3, 4
    (write,) = scene.delete(1)
    scene.step()
    assert "minimum" in str(write.error)
    assert (scene.pool.state().min_size, scene.pool.state().max_size) == (3, 4)
