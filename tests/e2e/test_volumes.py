"""Pods whose disks decide where they can run."""

import pytest

from tests.e2e.disks import claim_spec, mounting
from tests.e2e.shapes import ZONE_A, ZONE_B

pytestmark = pytest.mark.e2e


def test_a_stateful_set_gets_nodes_in_the_zones_of_its_disks(world):
    world.build({"t4": 0, "t4-b": 0}, disks=True)
    for ordinal, zone in enumerate((ZONE_A, ZONE_B, ZONE_B, ZONE_B)):
        world.disks.add_claim(f"data-half-{ordinal}", zone)
    world.wait_for(world.disks.are_bound, "the claims to bind")
    world.submit("half", 4, mem=7000, claim_templates=[{"metadata": {"name": "data"}, "spec": claim_spec()}])
    world.start()
    world.expect({"t4": 1, "t4-b": 2}, bought=3)


def test_a_class_that_allows_one_zone_gets_the_dearer_pool_there(world):
    world.build({"t4": 0, "a10g-b": 0}, disks=True)
    world.disks.add_class(ZONE_B)
    world.disks.add_claim("fresh")
    world.submit("small", mem=4000, volumes=mounting("fresh"))
    world.start()
    world.expect({"t4": 0, "a10g-b": 1}, bought=1)


def test_pods_with_ephemeral_volumes_are_counted_card_by_card(world):
    world.build({"t4x4": 0}, disks=True)
    world.disks.add_class()
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}
    world.submit("large", 6, mem=9000, volumes=[scratch])
    world.start()
    world.expect({"t4x4": 2}, bought=2)


def test_two_replicas_with_a_claim_for_one_pod_get_one_node(world):
    world.build({"t4": 0}, disks=True)
    world.disks.add_claim("single", ZONE_A, "ReadWriteOncePod")
    world.submit("large", 2, mem=9000, volumes=mounting("single"))
    world.start()
    world.expect({"t4": 1}, bought=1, waiting=1)


def test_a_missing_claim_buys_nothing_for_itself_or_for_pods_that_fit_no_card(world):
    world.build({"t4x4": 0})
    world.submit("lost", mem=4000, volumes=mounting("misspelt"))
    world.submit("huge", 3, mem=20000)
    world.start()
    world.expect({"t4x4": 0}, bought=0, waiting=4)
    assert any("misspelt" in message for message in world.events())


def test_the_emptier_and_dearer_node_stays_when_its_pods_disk_cannot_follow(world):
    world.build({"t4": 1, "a10g-b": 1}, disks=True)
    world.disks.add_claim("cache", ZONE_B)
    world.run("free", mem=5000, node=0)
    world.run("tied", mem=2000, node=1, volumes=mounting("cache"))
    world.start(scale_down=True)
    world.expect({"t4": 0, "a10g-b": 1}, bought=0, evicted=1)
