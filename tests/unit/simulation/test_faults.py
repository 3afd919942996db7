"""`simulate` with owners, priorities, node selectors and faults."""

import pytest
import yaml

from tests.support.planning import manifest_document
from tests.unit.simulation.test_simulate import invoke, times

HEADER = "name,start,seconds,cpu,nvidia.com/gpu,owner-kind,priority,node-selector\n"
ONE_POD = "a,0,3600,1,1,,,\n"


@pytest.fixture
def simulate(tmp_path):
    def run(rows, *faults, most=10, mode="none", pools=("one", "four"), more=(), **config):
        types = {"one": "g4dn.xlarge", "four": "g4dn.12xlarge"}
        manifest = manifest_document(**{name: types[name] for name in pools})
        for pool in manifest["spec"]["nodePools"]["dynamic"]:
            pool |= {"autoscaler": {"min": 0, "max": most}, "labels": {"size": pool["name"]}}
        config |= {"apiVersion": "autoscaler-adapter/v1", "kind": "Config", "sharing": {"mode": mode}}
        (tmp_path / "pools.yaml").write_text(yaml.safe_dump_all([manifest, config, *more]))
        (tmp_path / "faults.yaml").write_text("faults:\n" + "".join(f"- {{{each}}}\n" for each in faults))
        options = [f"--faults={tmp_path / 'faults.yaml'}"] if faults else []
        return invoke(tmp_path, tmp_path / "pools.yaml", HEADER + rows, "--no-baselines", *options)

    return run


def events(result, kind, *keys):
    return [tuple(each.get(key) for key in keys) for each in result.events if each["event"] == kind]


@pytest.mark.parametrize(
    ("owner", "left"), [("", 2661), ("StatefulSet", 2661), ("job", 3600), ("none", 3600)]
)
def test_a_reclaimed_pod_keeps_its_progress_unless_it_is_a_jobs(simulate, owner, left):
    result = simulate(f"a,0,3600,1,1,{owner},,\n", "at: 1000s, kind: reclaim, pod: a", pools=["one"])
    assert (times(result, "notice"), events(result, "evict", "t", "cause")) == ([1000], [(1120, "reclaim")])
    assert times(result, "end")[0] - times(result, "bind")[1] == left


@pytest.mark.parametrize(("owner", "evictions"), [("ReplicaSet", 1), ("none", 0), ("Workflow", 0)])
def test_the_autoscaler_drains_only_pods_that_a_known_controller_recreates(simulate, owner, evictions):
    rows = f"a,0,9000,1,1,{owner},,\nshort,0,900,1,3,,,\nb,300,9000,1,1,{owner},,\n"
    assert simulate(rows, pools=["four"], guard=False).figures["evictions"] == evictions


def test_an_urgent_pod_preempts_the_fewest_pods_of_the_lowest_priority(simulate):
    rows = "low,0,3600,1,1,,1,\nwide,0,3600,1,2,,1,\nhigh,0,3600,1,1,,5,\nurgent,1000,600,1,1,,9,\n"
    result = simulate(rows, most=1, pools=["four"])
    [(t, victim, cause)] = events(result, "evict", "t", "pod", "cause")
    assert (t, victim in ("low", "wide"), cause) == (1030, True, "preemption")
    assert events(result, "bind", "t", "pod")[3] == (1030, "urgent")


@pytest.mark.parametrize(("cpus", "evictions"), [(1, 0), (3, 1)])
def test_under_hami_a_pod_preempts_for_cpu_and_not_for_a_card(simulate, cpus, evictions):
    rows = f"low,0,3600,1,1,,,\nurgent,1000,600,{cpus + 0.5},1,,9,\n"
    assert simulate(rows, mode="hami", pools=["one"]).figures["evictions"] == evictions


def test_an_expendable_pod_gets_no_node(simulate):
    result = simulate("spare,0,600,1,1,,-100,\n" + ONE_POD, pools=["one"])
    assert (result.figures["launches"], events(result, "bind", "pod")) == (1, [("a",), ("spare",)])


def test_a_node_selector_picks_the_pool_or_leaves_the_pod_out(simulate):
    result = simulate("a,0,600,1,1,,,size=four\nb,0,600,1,1,,,size=huge\n")
    assert events(result, "launch", "pool") == [("four",)]
    assert "size=huge" in result.figures["unplaceable"][0]["reason"]


@pytest.mark.parametrize("mode", ["none", "hami", "kai"])
def test_a_pod_does_no_work_on_a_dead_card_until_its_node_is_replaced(simulate, mode):
    result = simulate(ONE_POD, "at: 1000s, kind: dead-cards, pool: one", mode=mode, pools=["one"])
    assert events(result, "bind", "node") == [("one-1",), ("one-2",)]
    assert times(result, "end")[0] - times(result, "bind")[1] == 3600 - (1000 - 181)


def test_a_job_fails_with_its_card_and_its_successor_takes_another(simulate):
    result = simulate("a,0,3600,1,1,Job,,\n", "at: 1000s, kind: dead-cards, pod: a, cards: 1", pools=["four"])
    (_, first), (t, second) = events(result, "bind", "t", "cards")
    assert (t, events(result, "dead-cards", "cards")) == (1000, [(first,)])
    assert first != second


def test_a_pod_that_is_never_moved_off_its_dead_card_does_not_hang_the_run(simulate):
    result = simulate(ONE_POD, "at: 1000s, kind: dead-cards, pod: a", most=1, pools=["one"])
    assert "its card died" in result.figures["unplaceable"][0]["reason"]


def test_in_an_outage_another_pool_serves_or_the_pod_waits_it_out(simulate):
    outage = "at: 0s, kind: outage, pool: one, lasts: 6h"
    assert events(simulate(ONE_POD, outage), "launch", "pool") == [("four",)]
    alone = simulate(ONE_POD, outage, pools=["one"])
    assert 6 * 3600 < times(alone, "launch")[0] < 7 * 3600
    assert 5 < len(times(alone, "launch-failed")) < 20


def test_a_daemon_sets_new_pod_needs_the_node_to_admit_it(simulate):
    spec = {"template": {"spec": {"containers": [{"name": "agent"}]}}}
    agent = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec}
    faults = "at: 500s, kind: roll", "at: 1000s, kind: reclaim, pod: a", "at: 1010s, kind: roll"
    result = simulate(ONE_POD, *faults, more=[agent])
    assert (times(result, "daemon-stop"), times(result, "daemon-start")) == ([500, 1010], [500])


def test_a_restart_while_a_node_boots_buys_no_second(simulate):
    result = simulate(ONE_POD, "at: 60s, kind: restart")
    assert (times(result, "restart"), result.figures["launches"]) == ([60], 1)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("at: 1h, kind: reclaim, pool: on", "faults[0].pool: there is no pool 'on'"),
        ("at: 1h, kind: reclaim", "with either pod or pool"),
        ("at: 1h, kind: outage, pool: one", "needs pool and lasts"),
        ("at: 1h, kind: restart, pod: a", "has no pod; remove it"),
        ("at: soon, kind: roll", "faults[0].at"),
        ("at: 1h, kind: fire", "'dead-cards'"),
    ],
)
def test_a_bad_fault_gets_its_line_and_its_fix(simulate, fault, message):
    result = simulate(ONE_POD, fault)
    assert (result.exit_code, "faults.yaml:2" in result.stderr, message in result.stderr) == (2, True, True)
