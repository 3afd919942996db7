"""`template`, `plan` and `explain` on files."""

import pytest

from tests.support.commands_in_files import (
    config,
    daemon_set,
    deployment,
    live_node,
    manifest,
    nvidia,
    offered,
    plan,
    pool,
    run,
    scale_up,
    templates,
)
from tests.support.documents import pod_document
from tests.support.dra import (
    HAMI,
    MIG,
    NVIDIA,
    attribute,
    claim,
    claim_template,
    device,
    device_class,
    exactly,
    from_claim,
    from_template,
    resource_slice,
)

T4X4, A100X8 = manifest(server_type="g4dn.12xlarge"), manifest(server_type="p4d.24xlarge")
DRA = config("dra")
SAME_CARD = {"matchAttribute": "gpu.nvidia.com/parentUUID"}
SAME_ROOT = {"matchAttribute": "resource.kubernetes.io/pcieRoot"}
NEW_DRIVER = attribute("driverVersion.major() >= 550")


def pods(count, *requests, **more):
    return claim_template(*requests, **more), deployment({}, count, **from_template())


def profile(name, **more):
    return exactly(attribute(f"profile == '{name}'"), of=MIG, **more)


def reasons(*documents):
    found = plan(*documents)
    assert not found["scaleUp"]
    return " ".join(each["reason"] for each in found["unplaceable"])


def nodes(*documents):
    found = plan(*documents)
    assert not found["unplaceable"]
    return sum(found["scaleUp"].values())


def test_a_template_shows_no_gpu_and_has_no_gpu_label():
    given = T4X4, device_class(extendedResourceName="nvidia.com/gpu")
    assert offered(*given) == {}
    assert "claudie.io/gpu-node" not in templates(*given)["gpu"]["metadata"]["labels"]


@pytest.mark.parametrize(
    ("count", "requests", "expected"),
    [
        (10, [], 3),
        (3, [exactly(count=3)], 3),
        (2, [exactly(), exactly()], 1),
        (2, [exactly(allocationMode="All")], 2),
        (5, [[exactly(count=8), exactly(count=2)]], 3),
        (9, [exactly(adminAccess=True, allocationMode="All")], 1),
    ],
    ids=["one", "count", "two requests", "all", "firstAvailable", "admin access"],
)
def test_whole_cards_from_zero(count, requests, expected):
    assert nodes(T4X4, DRA, *pods(count, *requests)) == expected


def test_a_selector_picks_the_pool():
    both = manifest(pool("t4", "g4dn.12xlarge"), pool("l40s", "g6e.12xlarge"))
    large = exactly("device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('40Gi')) >= 0")
    assert scale_up(both, device_class(), *pods(5, large)) == {"l40s": 2}


def test_pods_that_share_a_claim_get_one_node_even_if_not_all_fit():
    assert nodes(T4X4, DRA, claim(exactly(count=4)), deployment({}, 6, **from_claim())) == 1
    found = plan(T4X4, DRA, claim(), deployment({"cpu": "20"}, 3, **from_claim()))
    assert found["scaleUp"] == {"gpu": 1}
    assert ["allocated on another node" in each["reason"] for each in found["unplaceable"]] == [True]


def test_an_allocated_claim_costs_nothing_and_ties_its_pod_to_its_node():
    given = manifest(), DRA, live_node({"cpu": "4"}), resource_slice(), claim(on="gpu-1")
    assert nodes(*given, deployment({}, **from_claim())) == 0
    assert "allocated on another node" in reasons(*given, deployment({"cpu": "3"}, **from_claim()), busy())


def busy():
    return pod_document("busy", {"cpu": "2"}, nodeName="gpu-1")


@pytest.mark.parametrize(
    ("sharing", "request_", "count", "expected"),
    [
        ({"consumableShares": "memory"}, exactly(capacity={"memory": "9000Mi"}), 5, 2),
        ({"consumableShares": "memory"}, exactly(capacity={"memory": "7680Mi"}), 8, 1),
        ({"consumableShares": "memory"}, exactly(), 5, 2),
        ({"consumableShares": "unlimited"}, exactly(), 50, 1),
        ({"consumableShares": 3}, exactly(), 13, 2),
        ({"driver": HAMI}, exactly(of=HAMI, capacity={"memory": "1Gi"}), 5, 2),
        ({"driver": HAMI}, exactly(of=HAMI, capacity={"memory": "1Gi", "cores": 25}), 16, 1),
        ({"driver": HAMI}, exactly(of=HAMI, capacity={"memory": "1Gi", "cores": 0}), 60, 1),
    ],
)
def test_shares_go_card_by_card(sharing, request_, count, expected):
    assert nodes(T4X4, config("dra", **sharing), *pods(count, request_)) == expected


def test_the_bill_on_whole_cards_gives_each_share_a_card():
    found = plan(
        T4X4, config("dra", consumableShares="memory"), *pods(12, exactly(capacity={"memory": "1Gi"}))
    )
    assert (found["scaleUp"], found["wholeCards"]["scaleUp"]) == ({"gpu": 1}, {"gpu": 3})


@pytest.mark.parametrize(
    ("sharing", "requests", "count", "expected"),
    [
        ({"profile": "1g.5gb"}, [profile("1g.5gb")], 57, 2),
        ({"profile": "1g.5gb"}, [profile("1g.5gb", count=4)], 9, 2),
        ({"dynamicMig": True}, [profile("3g.20gb"), profile("2g.10gb", count=2)], 8, 1),
        ({"dynamicMig": True}, [profile("3g.20gb"), profile("2g.10gb", count=2)], 9, 2),
        ({"dynamicMig": True}, [profile("4g.20gb")], 9, 2),
    ],
)
def test_mig_instances_of_one_claim_stay_on_one_card(sharing, requests, count, expected):
    assert (
        nodes(A100X8, config("dra", **sharing), *pods(count, *requests, constraints=[SAME_CARD])) == expected
    )


def test_a_card_in_mig_mode_is_not_offered_whole_unless_mig_is_dynamic():
    assert "none of the node's match" in reasons(A100X8, config("dra", profile="1g.5gb"), *pods(1))
    given = claim_template(profile("1g.5gb"), name="mig"), deployment({}, name="mig", **from_template("mig"))
    assert nodes(A100X8, config("dra", dynamicMig=True), *pods(8), *given) == 2


def test_a_class_backs_an_extended_resource_only_if_it_says_so():
    asking = deployment(nvidia(gpu=1), 6)
    assert nodes(T4X4, device_class(extendedResourceName="nvidia.com/gpu"), asking) == 2
    assert "nvidia.com/gpu, which the node does not offer" in reasons(T4X4, device_class(), asking)


def test_a_running_pod_of_an_extended_resource_is_booked_once():
    status = {"phase": "Running", "extendedResourceClaimStatus": {"resourceClaimName": "made"}}
    running = pod_document("old", nvidia(gpu=1), nodeName="gpu-1") | {"status": status}
    given = (
        T4X4,
        device_class(extendedResourceName="nvidia.com/gpu"),
        live_node({}),
        resource_slice(devices=4),
    )
    given += (running, claim(name="made", on="gpu-1"))
    assert [nodes(*given, deployment(nvidia(gpu=1), count)) for count in (3, 4)] == [0, 1]


def test_an_unknown_attribute_buys_nothing_until_config_or_a_live_node_tells_it():
    asking = pods(2, exactly(NEW_DRIVER))
    assert "gpu.nvidia.com/driverVersion, which only a live node" in reasons(manifest(), DRA, *asking)
    assert nodes(manifest(), config("dra", deviceAttributes={"driverVersion": "580.65.06"}), *asking) == 2
    shown = resource_slice(attributes={"driverVersion": {"version": "580.65.6"}})
    assert nodes(manifest(), DRA, live_node({}), shown, *asking) == 1


def test_no_node_is_bought_for_the_uuid_of_a_live_card():
    asking = pods(2, exactly(attribute("uuid == 'GPU-gpu-1-gpu-0'")))
    assert "uuid" in reasons(manifest(), DRA, live_node({}), resource_slice(), *asking)


def test_a_constraint_on_an_unknown_topology_is_a_doubt_that_a_live_node_settles():
    asking = pods(2, exactly(count=2), constraints=[SAME_ROOT])
    assert all("pcieRoot" in each["unmodelled"][0] for each in plan(T4X4, DRA, *asking)["placements"])
    roots = [{"resource.kubernetes.io/pcieRoot": {"string": f"pci{at}"}} for at in range(4)]
    apart = resource_slice(devices=[device(f"gpu-{at}", "n", attributes=roots[at]) for at in range(4)])
    assert "within its constraints" in reasons(T4X4, DRA, live_node({}), apart, *asking)


def test_a_selector_that_fails_on_any_live_node_buys_nothing():
    pools = manifest(pool(), pool("mig", "p4d.24xlarge"))
    settings = config("dra", top={"pools": {"mig": {"sharing": {"profile": "1g.5gb"}}}})
    given = pools, settings, device_class("any", f"device.driver == '{NVIDIA}'")
    given += pods(1, exactly(attribute("profile == '1g.5gb'"), of="any"))
    assert scale_up(*given) == {"mig": 1}
    assert "selector that fails" in reasons(*given, live_node({}), resource_slice())


@pytest.mark.parametrize(("tolerations", "expected"), [([], 1), ([{"key": "xid", "operator": "Exists"}], 0)])
def test_a_devices_taint_needs_a_toleration_and_new_nodes_lack_it(tolerations, expected):
    tainted = resource_slice(taints=[{"key": "xid", "effect": "NoSchedule"}])
    assert (
        nodes(manifest(), DRA, live_node({}), tainted, *pods(1, exactly(tolerations=tolerations))) == expected
    )


def test_only_a_complete_pool_of_the_newest_generation_counts():
    old, new = resource_slice(devices=4, name="old"), resource_slice(devices=2, generation=2, slices=2)
    (placed,) = plan(T4X4, DRA, live_node({}), old, new, *pods(1))["placements"]
    assert placed["room"] == "coming"


def test_a_claim_on_other_devices_is_a_doubt_and_its_gpus_are_still_planned():
    given = (
        T4X4,
        DRA,
        device_class("nic", "device.driver == 'dra.net'"),
        *pods(5, exactly(), exactly(of="nic")),
    )
    found = plan(*given)
    assert found["scaleUp"] == {"gpu": 2}
    assert found["placements"][0]["unmodelled"] == ["a claim on devices that are not GPUs"]


def test_a_claim_that_is_not_given_gets_a_notice():
    assert "give its ResourceClaim" in run("plan", T4X4, DRA, deployment({}, **from_template())).stderr


def test_a_claim_in_the_form_of_v1beta1_asks_the_same():
    template, app = pods(3, exactly(count=3))
    (request,) = template["spec"]["spec"]["devices"]["requests"]
    request |= request.pop("exactly")
    assert nodes(T4X4, DRA, template | {"apiVersion": "resource.k8s.io/v1beta1"}, app) == 3


def test_too_few_of_many_devices_is_told_without_a_long_search():
    four_cards = config("dra", layouts=[{"devices": [0, 1, 2, 3], "profiles": {"1g.5gb": 7}}])
    assert "28 of the node's match" in reasons(A100X8, four_cards, *pods(1, profile("1g.5gb", count=30)))


def test_a_search_that_explodes_is_cut_short():
    asking = pods(1, profile("1g.5gb", count=20), profile("7g.40gb", count=7))
    assert "takes too long" in reasons(A100X8, config("dra", dynamicMig=True), *asking)


def test_pools_in_two_modes_each_serve_their_own_pods():
    pools = manifest(pool("old"), pool("new", labels={"dra": "on"}))
    plugin = daemon_set("hami-device-plugin", nodeSelector={"gpu": "on"})
    shares = deployment(nvidia(gpu=1, gpumem=7000), 4, name="shares")
    assert scale_up(pools, plugin, device_class(), shares, *pods(3)) == {"old": 2, "new": 3}
    assert "only a pool in sharing mode dra" in reasons(manifest(), plugin, device_class(), *pods(1))


def test_the_drivers_own_settings_are_detected():
    env = {"FEATURE_GATES": "ConsumableShares=true,", "CONSUMABLE_SHARES": "2"}
    container = {"env": [{"name": name, "value": value} for name, value in env.items()]}
    driver = daemon_set("dra-driver-nvidia-gpu-kubelet-plugin", container=container)
    assert nodes(T4X4, driver, device_class(), *pods(9)) == 2


def test_two_drivers_need_a_choice():
    given = T4X4, device_class(), device_class(HAMI), *pods(1, exactly(of=HAMI))
    assert "set its sharing.driver" in run("plan", *given).stderr
    assert nodes(config(driver=HAMI), *given) == 1


def test_a_live_nodes_slices_overrule_a_pool_that_declares_nothing():
    assert nodes(T4X4, config("none"), live_node({}), resource_slice(devices=4), *pods(9)) == 2


def test_explain_names_the_devices_that_are_in_use():
    given = (
        T4X4,
        DRA,
        live_node({}),
        resource_slice(devices=4),
        claim(name="old", on="gpu-1", devices=["gpu-2"]),
    )
    text = run("explain", *given, *pods(1, exactly(count=4)), options=("--offline", "app")).stdout
    assert "3 of the 4 that match can be had" in text
    assert ["gpu-2", "is", "in", "use"] in [line.split() for line in text.splitlines()]
