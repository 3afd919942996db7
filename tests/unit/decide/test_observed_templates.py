from dataclasses import replace

import pytest

from autoscaler_adapter.decide.observed_templates import ObservedTemplates
from autoscaler_adapter.decide.timings import Timings
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.storage import ZONE_LABEL
from tests.support.builders import a_pool
from tests.support.planning import node_of

POOL, DRIVER = a_pool("gpu"), "topology.ebs.csi.aws.com/zone"


def learnt(pool, zones):
    nodes = [
        node_of(POOL, f"n{at}", labels={ZONE_LABEL: zone, DRIVER: zone}) for at, zone in enumerate(zones)
    ]
    labels = ObservedTemplates().apply(pool, nodes, (), 0).template.labels
    return labels.get(ZONE_LABEL), labels.get(DRIVER)


@pytest.mark.parametrize(("zones", "zone"), [("a", None), ("aa", "a"), ("ab", None), ("baaa", None)])
def test_an_unknown_zone_is_learnt_from_two_or_more_nodes_that_are_all_in_it(zones, zone):
    assert learnt(POOL, zones) == (zone, zone)


def test_a_pool_over_several_zones_keeps_them():
    template = replace(POOL.template, labels=FrozenMap({**POOL.template.labels, ZONE_LABEL: "a"}))
    zones = tuple(FrozenMap({ZONE_LABEL: zone}) for zone in "ab")
    assert learnt(replace(POOL, template=template, zones=zones), "bb") == ("a", None)


def small(pool, name):
    return node_of(pool, name, allocatable=FrozenMap({**pool.template.allocatable, "cpu": 3000}))


def millicores(templates, pool, *nodes, now=0):
    return templates.apply(pool, nodes, (), now).template.allocatable["cpu"]


def test_what_was_learnt_lapses_a_while_after_the_last_node():
    templates = ObservedTemplates()
    for now in (0, Timings().learnt):
        assert millicores(templates, POOL, small(POOL, "n"), now=now) == 3000
    assert millicores(templates, POOL, now=2 * Timings().learnt - 1) == 3000
    assert millicores(templates, POOL, now=2 * Timings().learnt) == 4000


def test_an_unchanged_pool_gives_nothing_new_to_store():
    templates = ObservedTemplates()
    millicores(templates, POOL, small(POOL, "n"))
    before = templates.learnt()
    millicores(templates, POOL, small(POOL, "n"), now=3600)
    assert templates.learnt() == before


@pytest.mark.parametrize("restart", [False, True])
def test_a_node_from_before_a_change_of_shape_teaches_nothing_that_outlasts_it(restart):
    templates, larger, old = ObservedTemplates(), a_pool("gpu", cpus=8), small(POOL, "old")
    millicores(templates, POOL, old)
    if restart:
        stored, templates = templates.learnt(), ObservedTemplates()
        templates.recalled = stored
    assert millicores(templates, larger, old) == 3000
    assert millicores(templates, larger) == 8000
    assert millicores(templates, larger, old, node_of(larger, "new")) == 8000
