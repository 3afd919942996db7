"""MIG layouts, the ClusterPolicy, GKE and sharing that is set in the OS image, through the commands."""

import pytest

from tests.support import commands_in_files as files
from tests.support.commands_in_files import config, config_map, deployment, live_node, nvidia, offered
from tests.support.installs import replicated

A100, H100, MIG = "p4d.24xlarge", "p5.48xlarge", "nvidia.com/mig.config"
SMALL = {"1g.5gb": 7}


def named(counts):
    return {
        f"nvidia.com/{name if name.startswith('gpu') else 'mig-' + name}": n for name, n in counts.items()
    }


def pool(layout=None, server_type=A100, **labels):
    return files.manifest(server_type=server_type, labels=labels | ({MIG: layout} if layout else {}))


def rule(profiles, devices="all", only=None):
    entry = {"devices": devices, "mig-enabled": profiles is not None, "mig-devices": profiles}
    return entry | ({"device-filter": only} if only else {})


def layouts(*rules, name="mine", called="layouts", **metadata):
    return config_map(
        called, {"config.yaml": {"version": "v1", "mig-configs": {name: list(rules)}}}, **metadata
    )


def plugin(strategy="mixed", kind="timeSlicing", replicas=(), **keys):
    resources = [{"name": name, "replicas": count} for name, count in replicas]
    sharing = {"sharing": {kind: {"resources": resources, **keys}}} if resources else {}
    return config_map("plugin", {"any": {"version": "v1", "flags": {"migStrategy": strategy}, **sharing}})


def policy(**spec):
    return {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": spec}


def refusal(*documents):
    result = files.run("template", *documents)
    assert result.exit_code, result.stdout
    return " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("rules", "counts"),
    [
        ([rule(SMALL, [0, 1]), rule({"3g.20gb": 2}, [2])], {"1g.5gb": 14, "3g.20gb": 2, "gpu": 5}),
        ([rule(SMALL), rule({"7g.40gb": 1}, [7])], {"1g.5gb": 49, "7g.40gb": 1}),
        ([rule(SMALL, [7, 8, 9])], {"1g.5gb": 7, "gpu": 7}),
        ([rule({}, [0]), rule(SMALL, [1])], {"1g.5gb": 7, "gpu": 6}),
        ([rule({}, [0])], {"gpu": 7}),
        ([rule(None)], {"gpu": 8}),
        ([rule(SMALL, only="0x20b010de"), rule({"1g.10gb": 7}, only=["0x233010DE"])], {"1g.5gb": 56}),
        ([rule(SMALL, only=["0x20F110DE"])], {"gpu": 8}),
    ],
)
def test_each_card_gets_the_last_entry_that_names_it(rules, counts):
    assert offered(pool("mine"), layouts(*rules), plugin()) == named(counts)


@pytest.mark.parametrize(
    ("rules", "strategy", "fault"),
    [
        ([rule(SMALL, [0])], "single", "needs it on every card"),
        ([rule({})], "mixed", "makes no instance"),
        ([rule(None), rule(SMALL, [0])], "mixed", "both on and off for card 0"),
        ([rule(SMALL, only="0x20B010DE:0x134F10DE")], "mixed", "device-filter 0x20B010DE:0x134F10DE"),
        ([rule(SMALL, only="A100")], "mixed", "is not a PCI id"),
        ([rule(SMALL) | {"device_filter": "0x233010DE"}], "mixed", "device_filter"),
    ],
)
def test_a_layout_that_cannot_work_or_be_applied_is_refused(rules, strategy, fault):
    assert fault in refusal(pool("mine"), layouts(*rules), plugin(strategy))


def test_a_standard_name_is_the_users_unless_it_is_one_nodes():
    redefined = {"name": "all-1g.10gb", "called": "own"}
    setup = pool("all-1g.10gb", H100)
    assert offered(setup, layouts(rule({"1g.10gb": 4}), **redefined)) == named({"gpu": 32})
    of_a_node = layouts(rule({"1g.10gb": 4}), **redefined, labels={"nvidia.com/node-name": "a100-1"})
    assert offered(setup, of_a_node) == named({"gpu": 56})


def test_replicas_and_renaming_go_by_resource():
    slices = plugin(replicas=[("gpu", 2), ("mig-1g.5gb", 3), ("mig-1g.5gb", 2)], renameByDefault=True)
    cut = layouts(rule({"1g.5gb": 4, "3g.20gb": 1}, [0]))
    assert offered(pool("mine"), cut, slices) == named({"gpu.shared": 14, "1g.5gb.shared": 12, "3g.20gb": 1})


def test_the_plugins_replicas_apply_to_a_layout_that_only_config_states():
    slices = plugin(replicas=[("gpu", 4), ("mig-1g.5gb", 2)])
    cut = config(profiles={"1g.5gb": 4, "3g.20gb": 1})
    assert offered(pool(), slices, cut) == named({"1g.5gb": 64, "3g.20gb": 8})
    assert offered(pool(), slices) == named({"gpu": 32})


def test_config_states_layouts_and_replicas_and_pods_use_whole_cards_beside_instances():
    cut = [{"devices": [0, 1], "profiles": SMALL}, {"devices": [2], "profiles": {}}]
    setup = (
        pool("all-3g.20gb"),
        config(layouts=cut, migStrategy="mixed", replicasByResource={"mig-1g.5gb": 2}),
    )
    assert offered(*setup) == named({"1g.5gb": 28, "gpu": 5})
    node = live_node(named({"1g.5gb": "28", "gpu": "5"}), labels={"nvidia.com/gpu.count": "5"})
    assert [files.scale_up(*setup, node, deployment(nvidia(gpu=1), n)) for n in (5, 10)] == [{}, {"gpu": 1}]


@pytest.mark.parametrize("layout", [None, "all-1g.5gb"])
def test_the_plugin_does_not_start_with_mps_under_mixed(layout):
    assert "does not start" in refusal(pool(layout), plugin(kind="mps", replicas=[("gpu", 4)]))


SLICES = config_map("slices", {"default": replicated(2), "four": replicated(4)})


@pytest.mark.parametrize(
    ("operand", "labels", "slots"),
    [
        ({"config": {"name": "slices", "default": "four"}}, {}, 32),
        ({"config": {"name": "slices"}}, {}, 8),
        (
            {"config": {"name": "slices", "default": "four"}},
            {"nvidia.com/device-plugin.config": "default"},
            16,
        ),
        ({"config": {"name": "", "default": ""}}, {}, 8),
    ],
)
def test_the_cluster_policy_picks_the_plugins_configuration(operand, labels, slots):
    assert offered(pool(**labels), SLICES, policy(devicePlugin=operand)) == named({"gpu": slots})


def test_what_a_cluster_policy_leaves_unused_or_unknown_is_said():
    assert "sharing-setting" in files.finding_ids(pool(), SLICES, policy())
    assert "ConfigMap slices" in refusal(
        pool(), policy(devicePlugin={"config": {"name": "slices", "default": "a"}})
    )
    assert "spec.mig.strategy" in refusal(pool(), policy(mig={"strategy": "both"}))


def test_the_cluster_policy_gives_the_strategy_and_the_managers_config_map():
    both = [layouts(rule({"1g.5gb": n}), name="all-1g.5gb", called=f"cut-{n}") for n in (2, 3)]
    operator = policy(mig={"strategy": "mixed"}, migManager={"config": {"name": "cut-3"}})
    assert offered(pool("all-1g.5gb"), *both, operator) == named({"1g.5gb": 24})
    assert "names no layout" in refusal(pool("all-3g.20gb"), *both, operator)
    assert "differ on the MIG layout" in refusal(pool("all-1g.5gb"), *both)


def gke(strategy=None, clients=None, size=None, server_type=A100):
    labels = {
        "gpu-sharing-strategy": strategy,
        "max-shared-clients-per-gpu": clients,
        "gpu-partition-size": size,
    }
    return pool(None, server_type, **{f"cloud.google.com/gke-{key}": v for key, v in labels.items() if v})


def test_gkes_labels_give_the_slots():
    setups = gke("time-sharing", "3"), gke("mps", "4"), gke(size="2g.10gb"), gke("mps", "2", "1g.5gb")
    assert [offered(each)["nvidia.com/gpu"] for each in setups] == [24, 32, 24, 112]
    assert "gke-max-shared-clients-per-gpu" in refusal(gke("mps"))
    assert "gke-gpu-sharing-strategy" in refusal(gke("fair", "2"))


@pytest.mark.parametrize(
    ("strategy", "server_type", "nodes"),
    [("mps", "g4dn.xlarge", {"gpu": 1}), ("mps", A100, {}), ("time-sharing", "g4dn.xlarge", {})],
)
def test_gke_gives_two_slots_only_under_mps_on_one_card(strategy, server_type, nodes):
    assert files.scale_up(gke(strategy, "8", server_type=server_type), deployment(nvidia(gpu=2))) == nodes


@pytest.mark.parametrize(
    ("server_type", "shown", "name"),
    [("g4dn.xlarge", {"gpu.shared": 4}, "gpu.shared"), (A100, {"3g.20gb": 4, "gpu": 6}, "3g.20gb")],
)
def test_sharing_that_nothing_declares_is_learnt_from_a_live_node(server_type, shown, name):
    setup = pool(None, server_type), live_node({key: str(n) for key, n in named(shown).items()})
    assert files.scale_up(*setup, deployment(named({name: "1"}), 9)) == {"gpu": 2}
    assert "node-without-cards" not in files.finding_ids(*setup)


def test_a_learnt_name_replaces_the_declared_one():
    setup = pool(None, "g4dn.xlarge"), live_node({"nvidia.com/gpu.shared": "4"})
    assert files.scale_up(*setup, deployment(nvidia(gpu=1))) == {}


def test_a_node_labelled_by_hand_does_not_speak_for_its_pool():
    node = live_node(nvidia(gpu=4), labels={"nvidia.com/device-plugin.config": "four"})
    assert files.scale_up(pool(None, "g4dn.xlarge"), SLICES, node, deployment(nvidia(gpu=1), 8)) == {"gpu": 2}
