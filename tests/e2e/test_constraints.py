"""Pods that something other than GPU memory holds back."""

import pytest

pytestmark = pytest.mark.e2e

BY_HOST = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "apart"}}}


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


def test_pods_with_a_topology_spread_are_left_to_the_autoscaler_and_run(world):
    world.build({"t4": 1})
    spread = BY_HOST | {"maxSkew": 1, "minDomains": 2, "whenUnsatisfiable": "DoNotSchedule"}
    world.submit("apart", 2, mem=1000, topologySpreadConstraints=[spread])
    world.start()
    world.expect({"t4": 2}, bought=1)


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
