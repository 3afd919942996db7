"""Pods that something other than GPU memory holds back."""

import pytest

from tests.e2e.shapes import ZONE_LABEL

pytestmark = pytest.mark.e2e

BY_HOST = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "apart"}}}
BY_ZONE = BY_HOST | {"topologyKey": ZONE_LABEL}


def spread(over, domains):
    return [over | {"maxSkew": 1, "minDomains": domains, "whenUnsatisfiable": "DoNotSchedule"}]


def test_pods_that_share_a_card_but_not_its_cpus_get_a_node_each(world):
    world.build({"t4": 0})
    world.submit("busy", 3, mem=1000, cpu="2500m")
    world.start()
    world.expect({"t4": 3}, bought=3)


def test_pods_that_share_memory_but_not_cores_get_a_card_each(world):
    world.build({"t4x4": 0})
    world.submit("hot", 5, mem=1000, cores=60)
    world.start()
    world.expect({"t4x4": 2}, bought=2)


def test_pods_with_anti_affinity_get_a_node_each(world):
    world.build({"t4": 0})
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [BY_HOST]}}
    world.submit("apart", 3, mem=1000, affinity=apart)
    world.start()
    world.expect({"t4": 3}, bought=3)


def test_pods_that_spread_over_two_hosts_get_a_second_node(world):
    world.build({"t4": 1})
    world.submit("apart", 2, mem=1000, topologySpreadConstraints=spread(BY_HOST, 2))
    world.start()
    world.expect({"t4": 2}, bought=1)


def test_five_pods_that_spread_over_three_hosts_get_three_nodes_from_none(world):
    world.build({"t4": 0})
    world.submit("apart", 5, mem=1000, topologySpreadConstraints=spread(BY_HOST, 3))
    world.start()
    world.expect({"t4": 3}, bought=3)


def test_anti_affinity_by_zone_buys_one_node_in_each_zone_and_no_more(world):
    world.build({"t4": 0, "a10g-b": 0})
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [BY_ZONE]}}
    world.submit("apart", 3, mem=1000, affinity=apart)
    world.start()
    world.expect({"t4": 1, "a10g-b": 1}, bought=2, waiting=1)


def test_a_spread_keeps_the_emptiest_and_dearest_node_as_the_last_of_its_zone(world):
    world.build({"t4": 2, "a10g-b": 1})
    world.run("other", mem=5000, node=0)
    world.run("apart", 2, mem=2000, node={1, 2}, topologySpreadConstraints=spread(BY_ZONE, 2))
    world.start(scale_down=True)
    world.expect({"t4": 1, "a10g-b": 1}, bought=0, evicted=1)


def test_only_the_pods_that_hamis_quota_admits_get_a_node(world):
    world.build({"t4": 0}, controllers=["resourcequota"])
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}}
    world.plane.create(quota | {"spec": {"hard": {"limits.nvidia.com/gpumem": "20000"}}})
    world.submit("large", 4, mem=9000)
    world.start()
    world.expect({"t4": 2}, bought=2, waiting=2)


def test_a_constraint_that_is_not_modelled_gets_one_node_when_cards_are_fragmented(world):
    world.build({"t4x4": 1})
    world.run("old", 4, mem=9000, node=0)
    world.submit("new", mem=9000, volumes=[{"name": "data", "awsElasticBlockStore": {"volumeID": "vol-1"}}])
    world.start()
    world.expect({"t4x4": 2}, bought=1)
    assert "does not model" in world.adapter.output()


def test_a_pod_that_fits_no_card_caps_only_the_pool_whose_totals_would_hold_it(world):
    world.build({"t4": 0, "t4x4": 0})
    world.submit("huge", mem=20000, cpu="8")
    world.start()
    world.expect({"t4": 0, "t4x4": 0}, bought=0, waiting=1)
    assert world.maximum_sizes() == {"t4": 10, "t4x4": 0}


def test_a_pod_without_a_gpu_grows_a_pool_that_steering_has_capped(world):
    world.build({"t4": 0})
    world.submit("huge", mem=20000)
    world.submit("plain", gpus=0, cpu="2")
    world.start()
    world.expect({"t4": 1}, bought=1, waiting=1)


def test_a_pod_that_never_binds_for_a_hidden_reason_buys_one_node(world):
    world.build({"t4": 0}, refusing_scheduler=True)
    world.submit("doomed", mem=7000)
    world.start()
    world.expect({"t4": 1}, bought=1, waiting=1, hold=80)
