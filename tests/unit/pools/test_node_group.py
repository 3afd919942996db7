import pytest

from autoscaler_adapter.errors import (
    DeniedError,
    NotFoundError,
    OutOfCapacityError,
    RefusedError,
    TransientError,
)
from autoscaler_adapter.model.group import Instance, InstanceState, LaunchFailure
from autoscaler_adapter.pools.node_group import Backoff, NodeGroup
from tests.support.builders import a_pool
from tests.support.scripted import Clock, ScriptedBackend

SOLD_OUT = LaunchFailure("InsufficientInstanceCapacity", "sold out", out_of_capacity=True)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def start(clock):
    def start(*machines, **bounds):
        backend = ScriptedBackend(*machines)
        pool = NodeGroup(a_pool(cards=0, **bounds), backend, clock=clock)
        pool.step()
        return pool, backend

    return start


def failed(pool):
    return [each for each in pool.state().instances if each.failure]


def ids(instances):
    return [each.id for each in instances]


def test_the_target_changes_before_the_back_end_hears_of_it(start):
    pool, backend = start("a")
    pool.increase(2)
    assert (pool.state().target, backend.target) == (3, 1)
    assert [each.state.value for each in pool.state().instances] == ["running", "creating", "creating"]
    pool.step()
    assert backend.writes == [3]


def test_a_machine_takes_the_place_of_a_placeholder(start):
    pool, backend = start()
    pool.increase(2)
    backend.launch("a")
    pool.step()
    assert [key.split(":")[0] for key in ids(pool.state().instances)] == ["a", "placeholder"]


def test_a_lagging_read_neither_lowers_the_target_nor_brings_a_deleted_machine_back(start, clock):
    pool, backend = start("a", "b")
    backend.freeze()
    pool.increase(3)
    pool.delete(["a"])
    for _ in range(8):
        pool.step()
        clock.advance(10)
        assert pool.state().target == 4
        assert pool.state().instances[0] == Instance("a", InstanceState.DELETING)
    assert backend.writes == [5, "a"]


def test_a_read_that_goes_back_after_showing_the_write_is_ignored(start, clock):
    pool, backend = start()
    old = backend.read()
    pool.increase(2)
    pool.step()
    backend.frozen = old
    clock.advance(10)
    pool.step()
    assert (pool.state().target, failed(pool)) == (2, [])


def test_a_size_that_someone_else_set_is_adopted(start):
    pool, backend = start("a", "b")
    backend.delete("b")
    pool.step()
    assert (pool.state().target, pool.state().paused) == (1, None)


def test_a_shrink_waits_while_reads_hide_the_machines_that_it_could_cost(start):
    pool, backend = start()
    backend.freeze()
    pool.increase(2)
    pool.step()
    pool.decrease(-2)
    pool.step()
    assert backend.writes == [2]


def test_a_decrease_goes_as_far_as_the_placeholders_and_is_not_refused(start):
    pool, backend = start("a")
    pool.increase(2)
    pool.step()
    pool.decrease(-3)
    assert pool.state().target == 1
    pool.step()
    assert (backend.target, backend.machines) == (1, ["a"])


def test_a_decrease_that_a_machine_overtook_is_undone(start, clock):
    pool, backend = start()
    pool.increase(1)
    pool.step()
    backend.launch("a")
    pool.decrease(-1)
    pool.step()
    assert (pool.state().target, ids(pool.state().instances), pool.state().paused) == (1, ["a"], None)


@pytest.mark.parametrize("change", [lambda p: p.increase(2), lambda p: p.delete(["a", "b"])])
def test_changes_keep_to_the_users_bounds(start, change):
    pool, _ = start("a", "b", min_size=1, max_size=3)
    with pytest.raises(RefusedError, match="would pass its m"):
        change(pool)
    assert pool.state().target == 2


def test_the_groups_own_bounds_narrow_the_users(start):
    pool, backend = start("a", "b")
    backend.bounds = (2, 4)
    pool.step()
    assert (pool.state().min_size, pool.state().max_size) == (2, 4)


def test_one_foreign_machine_stops_the_whole_delete(start):
    pool, _ = start("a", "b")
    with pytest.raises(NotFoundError, match="stranger"):
        pool.delete(["a", "stranger"])
    assert pool.state().target == 2


def test_a_repeated_delete_counts_once_before_and_after_the_machine_goes(start, clock):
    pool, backend = start("a", "b")
    for _ in range(3):
        pool.delete(["a", "a"])
        pool.delete(["a"])
        pool.step()
        clock.advance(200)
    assert (pool.state().target, backend.writes) == (1, ["a"])


def test_held_writes_go_through_in_order(start, clock):
    pool, backend = start("a", "b", min_size=2)
    backend.write_error = TransientError("busy")
    pool.increase(1)
    pool.delete(["a"])
    pool.step()
    clock.advance(600)
    backend.write_error = None
    pool.step()
    assert (backend.writes, pool.state().target, failed(pool)) == ([3, "a"], 2, [])


def test_a_growth_that_never_goes_through_is_a_failed_launch(start, clock):
    pool, backend = start("a")
    backend.write_error = TransientError("busy")
    pool.increase(2)
    clock.advance(901)
    pool.step()
    assert [(each.state, each.failure.message) for each in failed(pool)] == [
        (InstanceState.CREATING, "busy")
    ] * 2
    backend.write_error = None
    pool.delete(ids(failed(pool)))
    pool.step()
    assert (pool.state().target, backend.target) == (1, 1)


@pytest.mark.parametrize(
    ("error", "sold_out"), [(DeniedError("no"), False), (OutOfCapacityError("no"), True)]
)
def test_a_refused_growth_fails_at_once_and_pauses_the_pool(start, clock, error, sold_out):
    pool, backend = start()
    backend.write_error = error
    pool.increase(1)
    pool.step()
    assert [each.failure.out_of_capacity for each in failed(pool)] == [sold_out]
    assert pool.state().paused == "a launch failed: no"
    clock.advance(301)
    pool.step()
    assert (pool.state().target, pool.state().paused) == (0, None)


def test_a_refused_delete_gives_the_machine_back(start):
    pool, backend = start("a")
    backend.write_error = DeniedError("no")
    (write,) = pool.delete(["a"])
    pool.step()
    assert (write.error, pool.state().target) == (backend.write_error, 1)
    assert pool.state().instances == (Instance("a"),)


def test_each_failed_launch_has_a_new_id(start):
    pool, backend = start()
    backend.failure, seen = SOLD_OUT, []
    for _ in range(2):
        pool.increase(1)
        pool.step()
        seen += ids(failed(pool))
        pool.delete(seen)
        pool.step()
    assert len(set(seen)) == 2


def test_a_failed_launch_can_be_deleted_at_the_minimum(start):
    pool, _ = start(Instance("a", InstanceState.CREATING, SOLD_OUT), min_size=1)
    pool.delete(["a"])
    assert pool.state().target == 0


def test_a_target_that_falls_back_before_its_machines_came_is_a_failed_launch(start, clock):
    pool, backend = start("a")
    pool.increase(2)
    pool.step()
    backend.target = 1
    clock.advance(31)
    pool.step()
    assert [each.failure.code for each in failed(pool)] == ["TargetReset"] * 2


def test_a_placeholder_fails_after_the_provision_time(start, clock):
    pool, _ = start()
    pool.default_provision_seconds = 60
    pool.increase(1)
    clock.advance(59)
    pool.step()
    assert not failed(pool)
    clock.advance(2)
    pool.step()
    assert [each.failure.code for each in failed(pool)] == ["NoMachine"]


@pytest.mark.parametrize(
    ("answers", "fails"),
    [([False, False, False], True), ([False, None, False], False), ([True, False, False], False)],
    ids=["never had a node", "could not tell for a while", "had a node once"],
)
def test_a_machine_fails_only_when_it_surely_never_registered(start, clock, answers, fails):
    pool, _ = start("a")
    for answer in [*answers, False]:
        pool.note_nodes(lambda _, answer=answer: answer)
        clock.advance(500)
    pool.step()
    assert (bool(failed(pool)), bool(pool.state().lost)) == (fails, answers[0])


@pytest.mark.parametrize("replaced", [False, True])
def test_a_machine_without_its_node_is_made_up_for_only_if_the_group_keeps_it(start, clock, replaced):
    pool, backend = start("a")
    for answer in (True, False):
        pool.note_nodes(lambda _, answer=answer: answer)
    assert pool.state().lost == 0
    if replaced:
        backend.machines = []
    clock.advance(30)
    pool.step()
    assert pool.state().lost == (not replaced)


def test_a_machine_with_a_node_is_never_reported_as_failed(start):
    pool, backend = start("a")
    pool.note_nodes(lambda _: True)
    backend.machines = [Instance("a", InstanceState.CREATING, SOLD_OUT)]
    pool.step()
    assert not failed(pool)


def test_the_autoscaler_giving_up_on_a_machine_pauses_the_pool(start):
    pool, _ = start("a")
    pool.delete(["a"], unregistered=True)
    assert "no node registered" in pool.state().paused


def test_a_pool_whose_size_is_long_unknown_does_not_grow(start, clock):
    pool, backend = start("a")
    backend.read_error = TransientError("timed out")
    pool.step()
    clock.advance(121)
    assert pool.state().target == 1
    with pytest.raises(TransientError, match="size is not known"):
        pool.increase(1)


def test_an_unexpected_error_is_retried_and_its_text_is_not_passed_on(start, clock):
    pool, backend = start()
    backend.write_error = KeyError("hunter2")
    pool.increase(1)
    clock.advance(901)
    pool.step()
    assert failed(pool)[0].failure.message == "an unexpected error"


def test_a_pause_doubles_from_five_minutes_to_thirty_and_starts_over_after_a_sound_spell():
    pause, now, lengths = Backoff(), 0, []
    for gap in (0, 0, 0, 0, 0, 1801):
        now += pause.seconds + gap
        assert pause.begin("failed", now)
        assert not pause.begin("the same scale-up", now + 1)
        lengths.append(pause.seconds / 60)
    assert lengths == [5, 10, 20, 30, 30, 5]


def test_a_resize_ahead_of_waiting_deletes_never_asks_for_more_than_the_maximum(start):
    pool, backend = start(*"abcde", max_size=8)
    pool.increase(3)
    pool.delete(["a", "b"])
    pool.increase(2)
    pool.step()
    assert backend.writes == [8, "a", "b", 8]


def test_a_delete_that_went_through_unseen_is_not_undone_when_its_retry_is_refused(start):
    pool, backend = start("a", "b")
    backend.freeze()
    backend.delete("a")
    pool.delete(["a"])
    for backend.write_error in (TransientError("timed out"), DeniedError("no")):
        pool.step()
    backend.frozen = None
    pool.step()
    pool.step()
    assert (pool.state().target, pool.operations()) == (1, [])


def test_a_launch_that_vanishes_with_the_target_has_failed(start, clock):
    pool, backend = start("a")
    pool.increase(1)
    backend.launch(Instance("b", InstanceState.CREATING))
    pool.step()
    backend.delete("b")
    clock.advance(100)
    pool.step()
    assert [each.failure.code for each in failed(pool)] == ["TargetReset"]


def test_giving_up_a_failed_launch_does_not_take_the_back_end_below_the_minimum(start):
    pool, backend = start(min_size=1)
    backend.failure = SOLD_OUT
    pool.increase(2)
    pool.step()
    pool.delete(ids(failed(pool)))
    pool.step()
    assert (backend.writes, pool.state().target) == ([2, 1], 1)
