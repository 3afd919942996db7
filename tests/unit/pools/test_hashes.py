"""Claudie's hash in a pool's label."""

from dataclasses import replace

import pytest

from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.names import GPU, POOL_LABEL
from tests.support.builders import a_pool
from tests.support.commands_in_files import (
    config,
    daemon_set,
    deployment,
    finding_ids,
    live_node,
    manifest,
    pool,
    scale_up,
    templates,
)
from tests.support.tabletop import Tabletop

CARD, OLD, NEW = {GPU: "1"}, "gpu-k3x9q2a", "gpu-0uk1gcw"
FILES = manifest(), config("none")


def node(label, year=2020, **labels):
    born = f"{year}-01-01T00:00:00Z"
    return live_node(CARD, f"{label}-01", {POOL_LABEL: label, **labels}, creationTimestamp=born)


def selecting(label, replicas=3):
    return deployment(CARD, replicas, nodeSelector={POOL_LABEL: label})


@pytest.mark.parametrize(("label", "nodes"), [(OLD, {"gpu": 2}), ("gpu", {}), (NEW, {})])
def test_a_selector_must_name_the_hash_that_a_node_shows(label, nodes):
    assert scale_up(*FILES, node(OLD), selecting(label)) == nodes


def test_the_name_stands_while_no_hash_is_known():
    assert list(templates(*FILES)) == ["gpu"]
    assert scale_up(*FILES, selecting("gpu")) == {"gpu": 3}


def test_the_newest_node_tells_the_hash_in_a_rolling_update():
    nodes = node(OLD), node(NEW, 2021)
    assert scale_up(*FILES, *nodes, selecting(NEW)) == {"gpu": 2}
    assert scale_up(*FILES, *nodes, selecting(OLD)) == {}


def test_no_hash_comes_from_another_pools_node():
    pools = manifest(pool("gpu"), pool("gpu-workers"))
    control = node(OLD, **{"claudie.io/node-type": "control"})
    assert set(templates(pools, config("none"), node("gpu-workers"), control)) == {"gpu", "gpu-workers"}


def test_a_daemon_set_that_selects_the_hash_takes_room_on_a_new_node():
    agent = daemon_set(
        "agent", container={"resources": {"requests": {"cpu": "2"}}}, nodeSelector={POOL_LABEL: OLD}
    )
    given = *FILES, node(OLD), deployment(CARD | {"cpu": "3"}, 3)
    assert scale_up(*given)
    assert scale_up(*given, agent) == {}


def test_check_knows_the_hash():
    assert "pod-fits-no-pool" not in finding_ids(
        *FILES, node(OLD) | {"spec": {"unschedulable": True}}, selecting(OLD)
    )
    assert "pod-fits-no-pool" in finding_ids(*FILES, node(OLD), selecting(NEW))


def test_serve_keeps_the_hash_for_its_plans_and_the_autoscalers_template():
    declared = a_pool()
    labels = FrozenMap({POOL_LABEL: "t4", "claudie.io/node-type": "compute"})
    table = Tabletop(replace(declared, spec=replace(declared.spec, labels=labels)))

    def shown():
        return table.provider.views()["t4"].state.pool.template.labels[POOL_LABEL]

    table.loop()
    assert shown() == "t4"
    hashed = FrozenMap({POOL_LABEL: "t4-k3x9q2a"})
    table.node("t4", "n", cards=False, age=0, labels=hashed)
    table.loop()
    table.change("n", labels=labels)
    table.remove("n")
    table.settle()
    assert shown() == "t4-k3x9q2a"
    table.pod("p", 12000)
    table.pods["p"] = replace(table.pods["p"], spec=replace(table.pods["p"].spec, node_selector=hashed))
    assert table.loop() == {"t4": (1, 1)}
