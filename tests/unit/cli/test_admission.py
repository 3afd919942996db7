import json

import pytest

from tests.support.commands_in_files import (
    daemon_set,
    deployment,
    findings,
    live_node,
    manifest,
    nvidia,
    plan,
    run,
    scale_up,
)
from tests.support.documents import pod_document

CARD = nvidia(gpu=1)


def document(kind, name, namespace="default", **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields}


def quota(hard, **fields):
    return document("ResourceQuota", "share", spec={"hard": hard}, **fields)


def limit_range(namespace="default", **item):
    return document("LimitRange", "range", namespace, spec={"limits": [{"type": "Container", **item}]})


def said(command, *documents, options=()):
    result = run(command, manifest(), *documents, options=("--offline", *options))
    return " ".join(result.output.split())


def test_only_the_replicas_that_the_quota_admits_get_nodes():
    files = quota({"requests.nvidia.com/gpu": 2}), deployment(CARD, 5)
    reason = "ResourceQuota share has no room for 1 more requests.nvidia.com/gpu: 2 of 2 is used"

    got = plan(manifest(), *files)

    assert got["scaleUp"] == {"gpu": 2}
    assert got["skipped"] == [
        {"pod": f"default/app-{n}", "reason": f"it would not be created, as {reason}"} for n in (2, 3, 4)
    ]
    assert f"3 more of Deployment app would not be created, as {reason}" in said(
        "explain", *files, options=["app"]
    )
    assert f"left out of the plan: it would not be created, as {reason}" in said(
        "explain", *files, options=["app-4"]
    )
    assert f"Deployment default/app: 3 pod(s) would not be created, as {reason}" in said("check", *files)


@pytest.mark.parametrize(("used", "admitted"), [({}, 3), ({"pods": 1}, 3), ({"pods": 3}, 1)])
def test_a_pod_that_exists_counts_once_beside_the_quotas_status(used, admitted):
    running = pod_document("runs", CARD, nodeName="gpu-1")
    files = live_node(CARD), running, quota({"pods": 4}, status={"used": used}), deployment(CARD, 5)
    assert scale_up(manifest(), *files) == {"gpu": admitted}


@pytest.mark.parametrize(
    ("fields", "exists"),
    [
        ({"metadata": {"name": "pod", "uid": "1"}}, True),
        ({"status": {"phase": "Pending"}}, True),
        ({"metadata": {"name": "pod", "creationTimestamp": None}, "status": {}}, False),
    ],
)
def test_a_pod_from_a_dump_is_neither_changed_nor_refused(fields, exists):
    files = quota({"pods": 0}), limit_range(default={"cpu": 64}), pod_document(limits=CARD) | fields
    assert scale_up(manifest(), *files) == ({"gpu": 1} if exists else {})


def test_the_default_class_can_make_pods_expendable_and_a_named_one_overrides_it():
    spare = document("PriorityClass", "spare", value=-1000, globalDefault=True)
    critical = deployment(CARD, name="critical", priorityClassName="system-cluster-critical")
    got = plan(manifest(), spare, deployment(CARD), critical)
    assert [each["pod"] for each in got["placements"]] == ["default/critical-0"]
    assert "below the cutoff" in got["skipped"][0]["reason"]


@pytest.mark.parametrize("kind", ["PriorityClass", "RuntimeClass"])
def test_a_class_that_is_not_given_gets_one_notice(kind):
    field = {f"{kind[0].lower()}{kind[1:]}Name": "own"}
    result = run("plan", manifest(), deployment(CARD, 2, **field), deployment(CARD, name="other", **field))
    assert result.stderr.count(f"{kind} own is not given") == 1
    assert json.loads(result.stdout)["scaleUp"] == {"gpu": 3}


def test_a_daemon_sets_defaults_take_room_on_new_nodes():
    files = daemon_set("logs"), deployment(CARD | {"cpu": "3500m"})
    assert scale_up(manifest(), *files) == {"gpu": 1}
    assert scale_up(manifest(), limit_range("kube-system", defaultRequest={"cpu": 1}), *files) == {}


def test_a_daemon_set_whose_pods_are_refused_gets_a_notice():
    files = limit_range("kube-system", maxLimitRequestRatio={"cpu": 2}), daemon_set("logs")
    assert "the pods of DaemonSet kube-system/logs would not be created" in said("plan", *files)


def test_check_judges_pods_with_their_defaults():
    files = manifest(), deployment(CARD)
    before = findings(*files)
    [added] = [each for each in findings(*files, limit_range(default={"cpu": 64})) if each not in before]
    assert "cpu" in str(added)


def test_a_bad_quantity_in_a_limit_range_is_named():
    assert "spec.limits[0].default.memory: '1GB' is not a quantity" in said(
        "plan", limit_range(default={"memory": "1GB"})
    )
