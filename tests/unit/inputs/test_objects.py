import json

from autoscaler_adapter.inputs.load import load_inputs
from tests.support.input_files import EXAMPLES

SPEC = {"containers": [{"name": "main"}]}


def an_object(kind, name, owner=None, **spec):
    owners = [{"kind": owner[0], "name": owner[1], "controller": True}] if owner else []
    body = SPEC | spec if kind == "Pod" else {"template": {"spec": SPEC}, **spec}
    return {"kind": kind, "metadata": {"name": name, "ownerReferences": owners}, "spec": body}


def names(inputs):
    return sorted(pod.name for pod in inputs.cluster.pods())


def test_workloads_wait_with_all_their_replicas():
    cluster = load_inputs([EXAMPLES / "workloads.yaml"]).cluster
    assert len(cluster.unbound) == 9
    assert all(pod.unschedulable for pod in cluster.unbound)


def test_a_dump_counts_each_pod_once(folder):
    deployment = an_object("Deployment", "web", replicas=1)
    replica_set = an_object("ReplicaSet", "web-5d8f7c9b6d", ("Deployment", "web"), replicas=1)
    pod = an_object("Pod", "web-5d8f7c9b6d-abcde", ("ReplicaSet", "web-5d8f7c9b6d"), nodeName="n1")
    assert names(folder.load(deployment, replica_set, pod)) == ["web-5d8f7c9b6d-abcde"]
    assert names(folder.load(pod, deployment)) == ["web-5d8f7c9b6d-abcde"]
    assert names(folder.load(deployment, replica_set)) == ["web-5d8f7c9b6d-0"]


def test_of_two_namesakes_the_later_counts_with_a_warning(folder):
    inputs = folder.load(
        an_object("Deployment", "web", replicas=5), an_object("Deployment", "web", replicas=1)
    )
    assert names(inputs) == ["web-0"]
    assert "later one is used" in inputs.warnings[0].message


def test_different_pods_never_share_a_name(folder):
    generated = {"kind": "Pod", "metadata": {"generateName": "job-"}, "spec": SPEC}
    inputs = folder.load(an_object("Deployment", "web"), an_object("Pod", "web-0"), generated, generated)
    assert len(set(names(inputs))) == 4


def test_the_api_servers_own_lists_open(folder):
    listing = {"kind": "NodeList", "items": [{"metadata": {"name": "n1"}}]}
    for form in (listing, json.dumps(listing), json.dumps(listing, sort_keys=True)):
        assert list(folder.load(form).cluster.nodes) == ["n1"]


def test_a_bad_quantity_names_its_object_and_its_line(folder):
    container = {"name": "main", "resources": {"limits": {"cpu": 1, "nvidia.com/gpumem": "lots"}}}
    [problem] = folder.problems(an_object("Pod", "llm", containers=[container]))
    assert problem.field.startswith("Pod llm: spec.containers[0].resources.limits")
    assert problem.line == folder.line_with("lots")


def test_an_unquoted_selector_matches_the_unquoted_label(folder):
    text = "kind: Pod\nmetadata: {name: p}\nspec: {nodeSelector: {gpu: on}, containers: [{name: a}]}"
    assert folder.load(text).cluster.unbound[0].spec.node_selector == {"gpu": "on"}
