from dataclasses import replace

import pytest

from autoscaler_adapter.decide.observed_templates import ObservedTemplates
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.storage import ZONE_LABEL
from tests.support.builders import a_pool
from tests.support.planning import node_of

POOL, DRIVER = a_pool("gpu"), "topology.ebs.csi.aws.com/zone"


def learnt(pool, zones):
    nodes = [
        node_of(POOL, f"n{at}", labels={ZONE_LABEL: zone, DRIVER: zone}) for at, zone in enumerate(zones)
    ]
    labels = ObservedTemplates().apply(pool, nodes, ()).template.labels
    return labels.get(ZONE_LABEL), labels.get(DRIVER)


@pytest.mark.parametrize(("zones", "zone"), [("a", None), ("aa", "a"), ("ab", None), ("baaa", None)])
def test_an_unknown_zone_is_learnt_from_two_or_more_nodes_that_are_all_in_it(zones, zone):
    assert learnt(POOL, zones) == (zone, zone)


def test_a_pool_over_several_zones_keeps_them():
    template = replace(POOL.template, labels=FrozenMap({**POOL.template.labels, ZONE_LABEL: "a"}))
    zones = tuple(FrozenMap({ZONE_LABEL: zone}) for zone in "ab")
    assert learnt(replace(POOL, template=template, zones=zones), "bb") == ("a", None)
