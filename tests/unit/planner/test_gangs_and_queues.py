"""Volcano's gangs and queues. In the pool of these tests, each pod takes a whole node."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.names import GPU
from autoscaler_adapter.model.policies import Queue
from autoscaler_adapter.model.sharing import SharingSettings
from tests.support.builders import a_container, a_pool
from tests.support.commands_in_files import (
    config,
    deployment,
    live_node,
    manifest,
    plan,
    pod_group,
    run,
    vgpu,
)
from tests.support.documents import pod_document
from tests.support.tabletop import Tabletop

CARD, TOO_MANY = {GPU: "1"}, {GPU: "2"}


def task(name, replicas, limits=CARD, **fields):
    return {
        "name": name,
        "replicas": replicas,
        "template": {"spec": pod_document(limits=limits)["spec"]},
        **fields,
    }


def job(*tasks, name="train", **spec):
    head = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": name}}
    return head | {"spec": {"tasks": list(tasks), **spec}}


def partitions(size, least):
    return {"partitionPolicy": {"partitionSize": size, "minPartitions": least, "totalPartitions": 4}}


def queue(name="q", capability=(), state="", **spec):
    head = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": name}}
    return head | {"spec": {"capability": dict(capability), **spec}, "status": {"state": state}}


def group(members, name="g", status=(), **spec):
    document = pod_group(name, members)
    return document | {"spec": document["spec"] | spec, "status": dict(status)}


def member(name, labels=(), limits=CARD, gang="g", **spec):
    metadata = {"labels": dict(labels), "annotations": {"scheduling.k8s.io/group-name": gang}}
    return pod_document(name, limits=limits, metadata=metadata, **spec)


def queued(replicas, limits=CARD, name="app", to="q", **spec):
    annotations = {"scheduling.volcano.sh/queue-name": to}
    return deployment(limits, replicas, name, annotations=annotations, **{"schedulerName": "volcano"} | spec)


def placed(*documents, most=20, mode="none"):
    """How many pods of each workload or task get a node."""
    found = plan(manifest(most=most), config(mode), *documents)
    return Counter(each["pod"].removeprefix("default/").rpartition("-")[0] for each in found["placements"])


def test_a_task_that_cannot_reach_its_minimum_stops_the_gang():
    assert placed(job(task("lead", 2, TOO_MANY, minAvailable=1), task("work", 3, minAvailable=2))) == {}


def test_tasks_minimums_are_ignored_where_the_jobs_is_below_their_sum():
    assert placed(job(task("lead", 1, TOO_MANY), task("work", 3), minAvailable=3)) == {"train-work": 3}


@pytest.mark.parametrize(("most", "expected"), [(2, {}), (3, {"a": 2, "z": 1}), (5, {"a": 4, "z": 1})])
def test_scarce_nodes_go_to_each_tasks_minimum_first(most, expected):
    found = placed(job(task("a", 6, minAvailable=2), task("z", 1)), most=most)
    assert found == {f"train-{name}": count for name, count in expected.items()}


@pytest.mark.parametrize(("most", "pods"), [(5, 0), (6, 6), (8, 6), (10, 9), (20, 12)])
def test_partitions_get_nodes_whole(most, pods):
    assert placed(job(task("work", 12, **partitions(3, 2))), most=most).total() == pods


def test_a_pod_groups_min_task_member_counts_those_that_run_or_succeeded():
    lead, work = {"volcano.sh/task-spec": "lead"}, {"volcano.sh/task-spec": "work"}
    workers, minimums = [member(f"w-{at}", work) for at in range(2)], {"lead": 1, "work": 1}
    gang = group(2, minTaskMember=minimums)
    assert placed(gang, *workers, member("l-0", lead, TOO_MANY)) == {}
    assert placed(gang, *workers) == {}
    assert placed(gang, *workers, member("l-0", lead, nodeName="other")) == {"w": 2}
    assert placed(group(2, status={"succeeded": 1}, minTaskMember=minimums), *workers) == {"w": 2}


def test_sub_groups_are_filled_one_by_one_whatever_their_pods_names():
    gang = group(
        2, subGroupPolicy=[{"name": "p", "subGroupSize": 2, "minSubGroups": 1, "matchLabelKeys": ["p"]}]
    )
    pods = [member(f"w-{at}", {"p": str(at % 3)}) for at in range(6)]
    found = plan(manifest(most=3), config("none"), gang, *pods)
    assert sorted(each["pod"] for each in found["placements"]) == ["default/w-0", "default/w-3"]
    assert placed(gang, *pods[:4]) == {"w": 2}


@pytest.mark.parametrize(
    ("limit", "pods"),
    [
        (queue(capability={GPU: 2}), 2),
        (queue(capability={GPU: 0}), 0),
        (queue(capability={"cpu": "3500m"}), 3),
        (queue(capability={"cpu": 0, "memory": 0, "pods": 1, "example.com/other": 0}), 6),
        (queue(state="Closed"), 0),
        (queue(state="Closing"), 0),
        (queue("other", {GPU: 1}), 6),
        (queue(state="Closed") | {"apiVersion": "rabbitmq.com/v1beta1"}, 6),
    ],
)
def test_a_queue_limits_what_is_bought(limit, pods):
    assert placed(limit, queued(6, CARD | {"cpu": "1"})).total() == pods


def test_a_queue_binds_only_volcanos_pods_and_default_takes_those_that_name_none():
    limit = queue("default", {GPU: 1})
    assert placed(limit, deployment(CARD, 3)).total() == 3
    assert placed(limit, deployment(CARD, 3, schedulerName="volcano")).total() == 1


def test_running_pods_count_unless_they_are_being_deleted():
    running = member("r-0", nodeName="gpu-1")
    given = queue(capability={GPU: 3}), group(1, queue="q"), live_node(CARD), queued(6)
    assert placed(*given, running) == {"app": 2}
    running["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert placed(*given, running) == {"app": 3}


def test_vgpu_memory_counts():
    limit = queue(capability=vgpu(memory=25000))
    assert placed(limit, queued(6, vgpu(number=1, memory=12000)), mode="volcano").total() == 2


def test_queues_share_their_parents_capability_even_in_a_cycle():
    tree = queue("top", {GPU: 4}, parent="a"), queue("a", {GPU: 1}, parent="top"), queue("b", parent="top")
    pods = queued(5, name="a", to="a"), queued(5, name="b", to="b")
    assert placed(queue("top", {GPU: 4}), *tree[1:], *pods) == {"a": 1, "b": 3}
    assert placed(*tree, *pods).total() == 1


def test_a_gang_that_does_not_fit_its_queue_leaves_it_to_the_next():
    jobs = job(task("w", 4), name="a", queue="q"), job(task("w", 12, **partitions(2, 1)), name="b", queue="q")
    assert placed(queue(capability={GPU: 3}), *jobs) == {"b-w": 2}


def test_minimums_go_before_further_members_and_priority_before_age():
    jobs = [job(task("w", 4, minAvailable=2), name=name, queue="q") for name in "ab"]
    assert placed(queue(capability={GPU: 5}), *jobs) == {"a-w": 3, "b-w": 2}
    assert placed(queue(capability={GPU: 1}), queued(1, name="a"), queued(1, name="b", priority=5)) == {
        "b": 1
    }


def test_pods_that_fit_no_node_take_nothing_from_their_queue():
    assert placed(queue(capability={GPU: 2}), queued(30, TOO_MANY, "a"), queued(3, name="later")) == {
        "later": 2
    }


def test_explain_names_the_queue():
    documents = manifest(), config("none"), queue(capability={GPU: 2}), job(task("w", 3), queue="q")
    said = " ".join(run("explain", *documents, options=("--offline", "train")).stdout.split())
    assert "Volcano's queue q would pass its capability of 2 of nvidia.com/gpu" in said


@pytest.mark.parametrize(
    ("document", "field"),
    [
        (queue(capability={"cpu": "lots"}), "spec.capability.cpu"),
        (group(1, minTaskMember={"w": -1}), "spec.minTaskMember.w"),
        (job(task("w", 2, **partitions(-1, 1))), "partitionPolicy.partitionSize"),
    ],
)
def test_a_bad_figure_is_named(document, field, caplog):
    result = run("plan", manifest(), config("none"), document)
    assert field in result.stderr + caplog.text


def test_any_plan_keeps_to_the_minimums_the_partitions_and_the_queue():
    rng, started = random.Random(1), 0
    for _ in range(25):
        shapes = {name: (rng.randint(1, 3), rng.randint(1, 2)) for name in "abc"}
        jobs = [
            job(task("w", 3 * size, **partitions(size, least)), task("z", 1), name=name, queue="q")
            for name, (size, least) in shapes.items()
        ]
        most, limit = rng.randint(1, 15), rng.randint(1, 15)
        found = placed(queue(capability={GPU: limit}), *jobs, most=most)
        assert found.total() <= min(most, limit)
        for name, (size, least) in shapes.items():
            workers, leads = found[f"{name}-w"], found[f"{name}-z"]
            assert (workers, leads) == (0, 0) or (leads and workers >= size * least and workers % size == 0)
            started += leads
    assert started > 15


def test_serve_buys_what_the_queue_admits_and_then_caps_the_pool():
    table = Tabletop(a_pool(sharing=SharingSettings()))
    table.settings = replace(table.settings, sharing=SharingSettings())
    table.objects = {Queue: {"default": Queue(FrozenMap({GPU: 2}))}}
    table.pod("p", count=6, container=a_container(gpus=1))
    for name, pod in table.pods.items():
        table.pods[name] = replace(pod, spec=replace(pod.spec, scheduler_name="volcano"))
    assert table.settle(answer=True)["t4"][1] == 2
    assert table.states()["t4"].target == 2
    reasons = table.decision.steering.plan.unplaceable.values()
    assert ["queue default" in reason for reason in reasons] == [True] * 4
