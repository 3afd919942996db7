"""The order of writes, nodes that refuse them, and nodes that leave our pools."""

import json
from dataclasses import replace

import pytest

from autoscaler_adapter.controller.node_writer import NodeWriter
from autoscaler_adapter.errors import DeniedError
from autoscaler_adapter.model.names import SCALE_DOWN_DISABLED, WRITTEN_ANNOTATION
from tests.support.builders import GPUMEM, a_pool
from tests.support.tabletop import Tabletop


class Recorder:
    def __init__(self, refuses_status=False):
        self.sent, self.refuses_status = [], refuses_status

    def patch(self, path, body):
        if self.refuses_status and path.endswith("/status"):
            raise DeniedError("forbidden")
        self.sent.append((path.removeprefix("/api/v1/nodes/"), body["metadata"]["annotations"]))


def due(top):
    top.loop()
    return top.core.patches(top.snapshot(), top.states(), top.clock.now)


def test_a_mark_goes_before_the_patches_of_newer_nodes():
    top = Tabletop(a_pool("t4"))
    top.writes, client = False, Recorder()
    top.node("t4", "old")
    top.node("t4", "new", age=1000)
    top.pod("model", 15000, on="old")
    NodeWriter(client, dry_run=False).write(due(top))
    assert [(path, SCALE_DOWN_DISABLED in keys) for path, keys in client.sent] == [
        ("old", True),
        ("new", False),
    ]


def test_a_refused_total_does_not_delay_the_nodes_mark():
    top = Tabletop(a_pool("t4"))
    top.writes, client = False, Recorder(refuses_status=True)
    writer = NodeWriter(client, dry_run=False)
    top.node("t4", "a")
    top.advertise("a", {GPUMEM: 15360})
    top.annotate("a", {WRITTEN_ANNOTATION: json.dumps({"version": 1, "resources": {GPUMEM: 15360}})})
    writer.write(due(top))
    top.pod("model", 15000, on="a")
    writer.write(due(top))
    assert [path for path, _ in client.sent] == ["a"]


def test_a_node_that_takes_no_mark_holds_its_pool_for_five_minutes_and_is_named_once(caplog):
    top = Tabletop(a_pool("t4"))
    top.node("t4", "stubborn")
    top.pod("model", 15000, on="stubborn")
    top.writes = False
    assert top.settle(29) == {"t4": (1, 10)}
    assert "stubborn" not in caplog.text
    assert top.settle(5) == {"t4": (0, 10)}
    assert caplog.text.count("may drain node stubborn") == 1

    top.node("t4", "other")
    top.pod("second", 15000, on="other")
    assert top.loop() == {"t4": (2, 10)}


def test_an_outage_does_not_use_up_the_time_for_a_mark():
    top = Tabletop(a_pool("t4"))
    top.node("t4", "a")
    top.pod("model", 15000, on="a")
    top.writes = False
    top.loop()
    top.settle(60, stale="no answer")
    assert top.settle() == {"t4": (1, 10)}


@pytest.fixture
def top():
    """One node has a mark, one is closed, and one is cordoned as broken."""
    top = Tabletop(a_pool("t4", cards=4), a_pool("other"))
    for name in ("busy", "idle"):
        top.node("t4", name)
    top.node("t4", "dead", cards=False)
    top.pod("model", 15000, count=4, on="busy")
    top.pod("hopeless", 20000)
    top.untouched = dict(top.nodes)
    top.settle(8)
    assert top.kept() == {"busy"}
    assert top.nodes["idle"].cordoned
    assert top.nodes["dead"].cordoned
    return top


def drop(top, pool_id):
    del top.pools[pool_id]
    top.manager.set_pools([group.pool for group in top.pools.values()])


def declare(top, *names):
    top.settings = replace(top.settings, declared=frozenset(names))


@pytest.mark.parametrize("restart", [False, True])
def test_the_nodes_of_a_removed_pool_get_everything_taken_back_after_a_moment(top, restart):
    written = dict(top.nodes)
    drop(top, "t4")
    if restart:
        top.restart()
    top.loop()
    assert top.nodes == written
    top.settle()
    assert top.nodes == top.untouched


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("silent", ["t4", "renamed", "discovery[0] (aws-asg)"])
def test_nothing_is_taken_back_while_a_pool_that_may_own_the_node_is_silent(top, silent, restart):
    written = dict(top.nodes)
    drop(top, "t4")
    declare(top, "other", silent)
    if restart:
        top.restart()
    top.settle(seconds=3600)
    assert top.nodes == written
    declare(top, "other")
    top.settle(5)
    assert top.nodes == top.untouched


def test_a_pool_that_was_broken_all_along_does_not_keep_anothers_nodes(top):
    declare(top, "t4", "other", "broken")
    top.loop()
    drop(top, "t4")
    declare(top, "other", "broken")
    top.settle(5)
    assert top.nodes == top.untouched


@pytest.mark.parametrize(("writer", "reader"), [("kube-system", "second"), ("second", "kube-system")])
def test_the_nodes_of_an_install_with_another_state_namespace_are_left_alone(writer, reader):
    first = Tabletop(a_pool("t4"), state_namespace=writer)
    first.node("t4", "a")
    first.loop()
    second = Tabletop(a_pool("other"), state_namespace=reader)
    second.nodes = dict(first.nodes)
    second.settle(seconds=3600)
    assert second.patches == []
    drop(first, "t4")
    first.settle(5)
    assert first.nodes["a"].annotations.keys() == {"hami.io/node-nvidia-register"}
