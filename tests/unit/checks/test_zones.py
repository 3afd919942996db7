from dataclasses import replace

from autoscaler_adapter.checks.setup import Setup
from autoscaler_adapter.checks.zones import check_zones
from autoscaler_adapter.model.cluster import Cluster, NodeSelectorTerm, Requirement
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.pool import Resolution
from tests.support.builders import HAMI, a_container, a_pod, a_pool

ZONE = "topology.kubernetes.io/zone"
WIDE = a_pool("wide", zones=(FrozenMap({ZONE: "a"}), FrozenMap({ZONE: "b"})))


def messages(zones, *pools):
    affinity = (NodeSelectorTerm((Requirement(ZONE, "In", tuple(zones)),)),)
    pod = a_pod("llm", a_container(gpus=1, mem=4000), spec={"node_affinity": affinity})
    setup = Setup(Resolution(pools, sharing=HAMI), cluster=Cluster.of(pods=[pod]))
    return [each.message for each in check_zones(setup)]


def test_a_pod_that_needs_one_zone_of_several_is_reported():
    (message,) = messages("a", WIDE)
    assert "1 of the 2 zones of pool wide" in message


def test_a_pod_that_suits_every_zone_or_none_is_not():
    assert messages("ab", WIDE) == messages("c", WIDE) == []


def test_nor_is_one_that_another_pool_is_sure_to_hold():
    pool = a_pool("narrow")
    template = replace(pool.template, labels=FrozenMap({**pool.template.labels, ZONE: "a"}))
    assert messages("a", WIDE, replace(pool, template=template)) == []
