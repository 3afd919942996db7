"""A pool's own options. With any in a reply, the autoscaler takes the pool's starting nodes for unready."""

import pytest

from autoscaler_adapter._proto import externalgrpc_pb2 as wire
from autoscaler_adapter.model.names import REPLACE_ANNOTATION
from autoscaler_adapter.model.pool import ScalingOptions
from autoscaler_adapter.pools.state import LoopReport
from autoscaler_adapter.rpc.replies import Encoder, encode_options
from tests.support.builders import a_pool
from tests.support.tabletop import Tabletop

FLAGS = ScalingOptions(unneeded_seconds=600)


def cluster(unneeded_seconds, cards=1):
    pool = a_pool("own", cards=cards, options=ScalingOptions(unneeded_seconds=unneeded_seconds))
    top = Tabletop(pool, a_pool("other", options=ScalingOptions(unneeded_seconds=60)), guard=False)
    top.provider.refresh(LoopReport(defaults=FLAGS))
    top.node("own", "old")
    return top


def told(top, pool_id):
    """The pool's minSize, and its unneeded time if the reply has options."""
    low, _ = top.loop()[pool_id]
    own = Encoder().encode(top.provider.views()).groups[pool_id].options
    reply = wire.GroupOptions.FromString(encode_options(FLAGS, own, False))
    return low, reply.options.unneeded.seconds if reply.HasField("options") else None


@pytest.mark.parametrize("cards", [0, 1])
def test_options_rest_while_a_node_starts_and_the_flags_remove_no_node_meanwhile(cards):
    top = cluster(7200, cards)
    assert told(top, "own") == (0, 7200)
    top.node("own", "new", cards=False, age=0, ready=bool(cards))
    assert told(top, "own") == (2, None)
    assert told(top, "other") == (0, 60)
    top.register("new") if cards else top.change("new", ready=True)
    assert told(top, "own") == (0, 7200)


def test_a_node_that_never_starts_does_not_hold_its_pool_for_good():
    top = cluster(7200)
    top.loop()
    top.node("own", "new", cards=False, age=0)
    assert told(top, "own") == (2, None)
    top.loop(3600)
    assert told(top, "own") == (0, 7200)


def test_options_that_repeat_the_flags_hold_nothing():
    top = cluster(600)
    top.loop()
    top.node("own", "new", cards=False, age=0)
    assert told(top, "own") == (0, None)


@pytest.mark.parametrize(("slots", "flag"), [(5, 0.5), (10, 0.5), (10, 1.0)])
def test_a_node_that_has_to_go_is_strictly_under_the_threshold_that_the_autoscaler_gets(slots, flag):
    """Some releases keep a node that is at its threshold."""
    top, flags = Tabletop(a_pool("t4")), ScalingOptions(0.5, flag, unneeded_seconds=60)
    top.provider.refresh(LoopReport(defaults=flags))
    top.node("t4", "old")
    top.node("t4", "new")
    top.pod("small", 1000, count=slots, on="old")
    top.annotate("old", {REPLACE_ANNOTATION: "true"})
    top.settle()
    assert top.kept() == {"new"}
    own = Encoder().encode(top.provider.views()).groups["t4"].options
    reply = wire.GroupOptions.FromString(encode_options(flags, own, False))
    assert (reply.options.gpu_utilization_threshold or flag) > slots / 10
