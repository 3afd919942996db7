"""An evicted pod's room is kept until its successor holds some, and no longer."""

from dataclasses import replace

import pytest

from autoscaler_adapter.model.cluster import Owner
from autoscaler_adapter.model.names import REPLACE_ANNOTATION
from tests.support.builders import a_pool
from tests.support.tabletop import Tabletop


@pytest.mark.parametrize("state", [{}, {"node_name": ""}], ids=["bound", "reserved by HAMi"])
def test_a_successor_that_has_taken_the_room_gets_no_second_node(state):
    top, owner = Tabletop(a_pool("t4")), Owner("ReplicaSet", "model", "uid-of-model")
    top.node("t4", "old")
    top.node("t4", "new")
    top.pod("first", 14000, on="old", owner=owner)
    top.annotate("old", {REPLACE_ANNOTATION: "true"})
    assert top.settle()["t4"] == (0, 10)

    del top.pods["first"]
    top.pod("second", 14000, on="new", owner=owner, created_at=top.clock.now)
    top.pods["second"] = replace(top.pods["second"], **state)
    assert top.loop()["t4"] == (0, 10)
