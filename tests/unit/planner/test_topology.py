"""Spread, affinity and HAMi's quota: the constraints that depend on pods elsewhere."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from autoscaler_adapter.model.cluster import DaemonSet, Owner, PodAffinityTerm, Requirement, SpreadConstraint
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.names import HOSTNAME_LABEL, POOL_LABEL
from autoscaler_adapter.model.plan import Room
from autoscaler_adapter.model.policies import Namespace, ResourceQuota
from autoscaler_adapter.model.taints import Taint
from tests.support.builders import L40S, a_container, a_pod, a_pool
from tests.support.planning import by_type, gpu_pod, gpu_pods, kept_of, node_of, plan_of, planner_of, running

ZONE = "topology.kubernetes.io/zone"


def zonal(name, zone, **fields):
    pool = a_pool(name, **fields)
    labels = FrozenMap({**pool.template.labels, ZONE: zone})
    return replace(pool, template=replace(pool.template, labels=labels))


def app(name="web"):
    return (Requirement("app", "In", (name,)),)


def spread(key=ZONE, **fields):
    return {"labels": {"app": "web"}, "spec": {"spread": (SpreadConstraint(key, app(), **fields),)}}


def apart(key=ZONE):
    return {"labels": {"app": "web"}, "spec": {"anti_affinity": (PodAffinityTerm(key, app()),)}}


def beside(name, key=ZONE, **term):
    return {"spec": {"affinity": (PodAffinityTerm(key, app(name), **term),)}}


A, B = zonal("a", "a", cards=4, cpus=48), zonal("b", "b", cards=4, cpus=48, price=1.5)


def per_pool(plan):
    return Counter(each.pool for each in plan.placements.values())


def test_min_domains_spreads_pods_over_zones_that_have_no_node_yet():
    plan = plan_of([A, B], gpu_pods(10, 9000, **spread(min_domains=2)))
    assert (plan.scale_up, per_pool(plan)) == ({"a": 2, "b": 2}, {"a": 5, "b": 5})


def test_without_min_domains_a_zone_with_no_node_is_no_domain():
    assert plan_of([A, B], gpu_pods(10, 9000, **spread())).scale_up == {"a": 3}


def test_a_zone_that_no_pool_reaches_stops_the_spread_and_buys_nothing_beyond_it():
    system = node_of(zonal("cpu", "c", cards=0), "system")
    plan = plan_of([A], gpu_pods(6, 9000, **spread()), [system])
    assert (plan.scale_up, len(plan.placements)) == ({"a": 1}, 1)
    assert set(plan.unplaceable.values()) == {
        f"must spread over {ZONE}, and would pass its maxSkew of 1, in pool a"
    }


@pytest.mark.parametrize(("honor", "nodes"), [(False, 4), (True, 1)])
def test_a_tainted_node_is_a_hostname_domain_unless_taints_are_honoured(honor, nodes):
    control = node_of(zonal("cpu", "a", cards=0), "control", taints=(Taint("control-plane"),))
    pods = gpu_pods(4, 9000, **spread(HOSTNAME_LABEL, honor_taints=honor))
    assert plan_of([A], pods, [control]).scale_up == {"a": nodes}


def test_pods_that_each_need_a_node_get_the_cheapest_and_not_the_best_value():
    pools = [zonal("small", "a", price=0.5), zonal("large", "a", cards=8, cpus=96, price=2)]
    system = node_of(zonal("cpu", "a", cards=0), "system")
    assert plan_of(pools, gpu_pods(9, 9000, **spread(HOSTNAME_LABEL)), [system]).scale_up == {"small": 9}
    assert plan_of(pools, gpu_pods(9, 9000, **spread())).scale_up == {"large": 1, "small": 1}


def test_a_booting_node_is_one_domain_and_not_two():
    pods, booting = gpu_pods(4, 9000, **spread(HOSTNAME_LABEL)), node_of(A, "booting", cards=())
    assert plan_of([A], pods, [booting]).scale_up == {}


def test_pods_tied_to_different_zones_take_turns():
    tied = [
        replace(pod, spec=replace(pod.spec, node_selector=FrozenMap({ZONE: zone})))
        for zone in "ab"
        for pod in gpu_pods(4, 9000, zone, **spread(min_domains=2, honor_node_affinity=False))
    ]
    plan = plan_of([A, B], tied)
    assert (plan.scale_up, plan.unplaceable) == ({"a": 1, "b": 1}, {})


def test_anti_affinity_by_zone_holds_both_ways_for_new_nodes():
    plan = plan_of([A, B], gpu_pods(3, 1000, **apart()))
    assert (plan.scale_up, len(plan.unplaceable)) == ({"a": 1, "b": 1}, 1)
    hosted, pod = running("n", 1000, **apart()), gpu_pod(labels={"app": "web"})
    assert plan_of([A, B], [hosted, pod], [node_of(A, "n")]).scale_up == {"b": 1}


def test_a_pod_follows_the_pod_that_it_needs_into_the_dearer_zone():
    hosted = [running("n", 9000, card, labels={"app": "cache"}) for card in range(4)]
    assert plan_of([A, B], [*hosted, gpu_pod(mem=9000, **beside("cache"))], [node_of(B, "n")]).scale_up == {
        "b": 1
    }
    plan = plan_of([A, B], [*hosted, gpu_pod(mem=9000, **beside("cache", HOSTNAME_LABEL))], [node_of(B, "n")])
    assert (plan.scale_up, len(plan.unplaceable)) == ({}, 1)


def test_a_pod_may_need_one_that_waits_too_or_a_daemon_set_of_the_new_node():
    plan = plan_of([A], [gpu_pod("needy", **beside("cache")), gpu_pod("cache", labels={"app": "cache"})])
    assert (plan.scale_up, plan.unplaceable) == ({"a": 1}, {})
    agent = DaemonSet(a_pod("agent", labels={"app": "agent"}, owner=Owner("DaemonSet", "agent")))
    assert plan_of([A], [gpu_pod(**beside("agent", HOSTNAME_LABEL))], objects=by_type(agent)).scale_up == {
        "a": 1
    }


@pytest.mark.parametrize("key", [HOSTNAME_LABEL, ZONE])
def test_a_cheaper_pool_without_the_daemon_set_that_a_pod_needs_is_not_bought(key):
    pools = [zonal("cheap", "a", price=0.1), zonal("agent", "a")]
    spec = {"node_selector": FrozenMap({POOL_LABEL: "agent"})}
    agent = DaemonSet(a_pod("agent", labels={"app": "agent"}, owner=Owner("DaemonSet", "agent"), spec=spec))
    assert plan_of(pools, [gpu_pod(**beside("agent", key))], objects=by_type(agent)).scale_up == {"agent": 1}


def test_a_group_that_needs_only_itself_starts_anywhere_and_stays_there():
    pools = [zonal("a", "a", max_size=1), zonal("b", "b", price=2)]
    plan = plan_of(pools, gpu_pods(2, 9000, labels={"app": "web"}, **beside("web")))
    assert len(per_pool(plan)) == 1


@pytest.mark.parametrize(("labels", "fits"), [({"team": "ml"}, True), ({}, False)])
def test_a_namespace_selector_goes_by_the_namespaces_labels(labels, fits):
    hosted = running("n", 1000, namespace="other", labels={"app": "cache"})
    pod = gpu_pod(**beside("cache", namespace_selector=(Requirement("team", "In", ("ml",)),)))
    objects = {Namespace: {"other": Namespace(labels)}}
    assert planner_of([A], [node_of(A, "n")], [hosted, pod], objects=objects).fits(pod, "n") is fits


def test_a_pool_over_several_zones_promises_none():
    wide = a_pool("wide", zones=({ZONE: "a"}, {ZONE: "b"}), price=0.1)
    in_b, in_c = (gpu_pod(zone, spec={"node_selector": FrozenMap({ZONE: zone})}) for zone in "bc")
    plan = plan_of([wide], [in_b, in_c])
    assert plan.placements[in_b.key].unmodelled == (
        "the zone of the next node of pool wide, which has several",
    )
    assert list(plan.unplaceable) == [in_c.key]
    assert plan_of([wide, B], [in_b]).scale_up == {"b": 1}
    assert plan_of([wide], [gpu_pod()]).placements["default/pod"].unmodelled == ()
    assert all(each.unmodelled for each in plan_of([wide], gpu_pods(2, **spread())).placements.values())


def quota(**hard):
    limits = {f"limits.nvidia.com/{name}": amount for name, amount in hard.items()}
    return {ResourceQuota: {"q": ResourceQuota("default", limits)}}


def test_hamis_quota_counts_what_is_booked_and_buys_only_for_what_it_admits():
    pods = [running("n", 9000), *gpu_pods(5, 9000), gpu_pod("free", 9000, namespace="other")]
    pool = a_pool()
    plan = plan_of([pool], pods, [node_of(pool, "n")], objects=quota(gpumem=30000))
    assert (plan.scale_up, len(plan.unplaceable)) == ({"t4": 3}, 3)
    assert "quota of 30000 MiB" in next(iter(plan.unplaceable.values()))
    assert len(plan_of([pool], gpu_pods(3, 100, cores=40), objects=quota(gpucores=80)).unplaceable) == 1


def test_a_percentage_counts_against_the_quota_by_the_card_that_it_gets():
    pools = [a_pool("large", model=L40S, price=0.1), a_pool("t4")]
    assert plan_of(pools, [gpu_pod(mem=None, percent=50)], objects=quota(gpumem=10000)).scale_up == {"t4": 1}


@pytest.mark.parametrize(
    ("fields", "zones", "kept"),
    [(apart(), "ab", 2), (spread(), "ab", 2), (spread(), "aa", 1), (spread(max_skew=2), "ab", 1)],
    ids=["anti-affinity", "the drained zone is still a domain", "within a zone", "skew allows it"],
)
def test_a_drain_honours_pods_elsewhere(fields, zones, kept):
    nodes = [node_of({"a": A, "b": B}[zone], f"n{at}") for at, zone in enumerate(zones)]
    planner = planner_of([A, B], nodes, [running(node.name, 1000, **fields) for node in nodes])
    assert len(kept_of(planner, ["n0", "n1"])) == kept


def test_a_drained_pod_does_not_keep_itself_out_of_its_own_zone():
    nodes = [node_of(A, "n0"), node_of(A, "n1")]
    planner = planner_of([A], nodes, [running("n0", 1000, **apart()), running("n1", 2000)])
    assert list(kept_of(planner, ["n0", "n1"])) == ["n1"]


@pytest.mark.parametrize(("generation", "nodes"), [("", 2), ("1", 2), ("2", 1)])
def test_a_daemon_sets_live_pod_shows_what_admission_makes_of_its_template(generation, nodes):
    template = a_pod("logs", a_container(cpu=0), owner=Owner("DaemonSet", "logs"))
    live = a_pod("logs-x", a_container(cpu=1500), owner=Owner("DaemonSet", "logs"), node_name="system")
    live = replace(live, labels=FrozenMap({"pod-template-generation": "1"}))
    pods, system = [live, *gpu_pods(4, 100, cpu=1000)], node_of(a_pool("cpu", cards=0), "system")
    assert plan_of(
        [a_pool()], pods, [system], objects=by_type(DaemonSet(template, generation=generation))
    ).scale_up == {"t4": nodes}


def test_a_pod_does_not_inherit_the_claims_of_one_that_is_otherwise_like_it():
    plan = plan_of([a_pool()], [gpu_pod("a", claims=("missing",)), gpu_pod("b")])
    assert (plan.scale_up, list(plan.unplaceable)) == ({"t4": 1}, ["default/a"])


def random_case(seed):
    rng = random.Random(seed)
    pools = [
        zonal(
            f"{zone}{cards}",
            zone,
            cards=cards,
            cpus=16 * cards,
            price=cards * rng.uniform(0.5, 1),
            max_size=50,
        )
        for zone in "abc"
        for cards in (1, 4)
    ]
    pods = gpu_pods(rng.randint(0, 6), rng.randint(2000, 12000), "plain")
    for name in "xyz"[: rng.randint(1, 3)]:
        spec = {"spread": (SpreadConstraint(ZONE, app(name), rng.randint(1, 2), 3),)}
        if rng.random() < 0.3:
            spec["anti_affinity"] = (PodAffinityTerm(HOSTNAME_LABEL, app(name)),)
        pods += gpu_pods(rng.randint(1, 12), rng.randint(2000, 12000), name, labels={"app": name}, spec=spec)
    return pools, pods


@pytest.mark.parametrize("seed", range(40))
def test_a_plan_keeps_every_skew_and_planning_again_while_it_boots_adds_nothing(seed):
    pools, pods = random_case(seed)
    plan = plan_of(pools, pods)
    assert not plan.unplaceable
    assert all(card.used_memory_mib <= card.memory_mib for node in plan.nodes for card in node.cards)
    for spec in {pod.spec for pod in pods if pod.spec.spread}:
        places = [plan.placements[pod.key] for pod in pods if pod.spec == spec]
        counts = [sum(each.pool[0] == zone for each in places) for zone in "abc"]
        assert max(counts) - min(counts) <= spec.spread[0].max_skew
        assert not spec.anti_affinity or len({each.node for each in places}) == len(places)
    booting = {name: {"upcoming": count, "size": count} for name, count in plan.scale_up.items()}
    again = plan_of(pools, pods[::-1], supply=booting)
    assert (again.scale_up, {each.room for each in again.placements.values()}) == ({}, {Room.COMING})
