import time
from contextlib import closing, contextmanager

import pytest

from autoscaler_adapter.errors import ConflictError, DeniedError, NotFoundError, RefusedError
from autoscaler_adapter.kube import reflector
from autoscaler_adapter.kube.cache import ClusterCache, read_cluster
from autoscaler_adapter.kube.client import KubeClient, api_path
from autoscaler_adapter.model.cluster import DaemonSet
from autoscaler_adapter.model.policies import ResourceQuota
from tests.e2e.relay import Relay
from tests.support.control_plane import NOW
from tests.support.documents import node_document, pod_document, workload_document
from tests.support.processes import eventually
from tests.support.watched import watched_part

PODS = "/api/v1/namespaces/default/pods"


@contextmanager
def viewing(client, on_change=lambda: None):
    view = ClusterCache(client, on_change)
    view.start()
    try:
        assert view.wait_synced(60), view.stale_reason()
        yield view
    finally:
        view.stop()


def test_reading_once_and_following_give_the_same_cluster(control_plane):
    quota = {"hard": {"limits.nvidia.com/gpumem": "3000"}}
    control_plane.create(
        node_document("a"),
        pod_document("bound", {"nvidia.com/gpumem": "3000"}, nodeName="a"),
        pod_document("new"),
        workload_document("DaemonSet", "agent"),
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "gpu"}, "spec": quota},
    )
    client = KubeClient.from_kubeconfig(control_plane.shipped_kubeconfig())

    cluster = read_cluster(client)

    assert cluster.pods_by_node["a"][0].spec.requests() == {"nvidia.com/gpumem": 3000}
    assert [(pod.name, pod.unschedulable, pod.admitted) for pod in cluster.unbound] == [("new", False, True)]
    assert [each.pod.name for each in cluster.all(DaemonSet).values()] == ["agent"]
    assert [quota.namespace for quota in cluster.all(ResourceQuota).values()] == ["default"]
    with viewing(client) as view:
        assert view.snapshot() == watched_part(cluster)


def test_a_pod_is_followed_from_refusal_to_its_end(control_plane):
    client = control_plane.client
    with viewing(client) as view:
        control_plane.create(pod_document())
        refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        client.patch(f"{PODS}/pod/status", {"status": {"conditions": [refusal]}})
        eventually(lambda: [pod for pod in view.snapshot().unbound if pod.unschedulable])

        client.create(f"{PODS}/pod/binding", {"metadata": {"name": "pod"}, "target": {"name": "a"}})
        eventually(lambda: "a" in view.snapshot().pods_by_node)
        assert view.snapshot().unbound == ()

        client.patch(f"{PODS}/pod/status", {"status": {"phase": "Succeeded"}})
        eventually(lambda: not view.snapshot().pods_by_node)


def test_a_heartbeat_renews_the_nodes_version_and_wakes_nobody(control_plane):
    control_plane.create(node_document("a"), pod_document(nodeName="a"))
    client, changes = control_plane.client, []
    with viewing(client, lambda: changes.append(1)) as view:
        before = view.snapshot()
        time.sleep(2.5)  # the probe announces the end of the first load
        changes.clear()

        client.patch(f"{PODS}/pod/status", {"status": {"phase": "Running"}})
        beat = {"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:00Z"}
        client.patch("/api/v1/nodes/a/status", {"status": {"conditions": [beat]}})
        node = client.patch(
            "/api/v1/nodes/a", {"metadata": {"annotations": {"hami.io/node-handshake": "now"}}}
        )
        eventually(lambda: view.snapshot().nodes["a"].resource_version == node["metadata"]["resourceVersion"])

        assert changes == []
        assert view.snapshot().pods_by_node is before.pods_by_node
        assert view.snapshot().nodes["a"].capacity is before.nodes["a"].capacity


def test_renewing_a_watch_is_not_staleness(control_plane, monkeypatch):
    monkeypatch.setattr(reflector, "_WATCH_SECONDS", 1)
    with viewing(control_plane.client) as view:
        for number in range(30):
            assert view.stale_reason() is None
            control_plane.client.create(PODS, pod_document(f"pod-{number}"))
            time.sleep(0.1)
        eventually(lambda: len(view.snapshot().unbound) == 30)


def test_a_silent_watch_makes_the_view_stale_and_a_quiet_cluster_does_not(control_plane, monkeypatch):
    monkeypatch.setattr(reflector, "_WATCH_SECONDS", 1)
    control_plane.create(
        node_document("old"), pod_document(nodeName="old"), workload_document("DaemonSet", "d")
    )
    with (
        closing(Relay(control_plane, control_plane.shipped_kubeconfig())) as relay,
        viewing(KubeClient.from_kubeconfig(relay.kubeconfig)) as view,
    ):
        control_plane.client.patch("/api/v1/nodes/old", {"metadata": {"annotations": {"unread": "by us"}}})
        for _ in range(40):
            assert view.stale_reason() is None
            time.sleep(0.1)

        relay.node_events.clear()  # the watch never ends
        eventually(lambda: "watch of nodes delivers nothing" in str(view.stale_reason()), seconds=20)
        time.sleep(0.5)
        assert view.stale_reason(), "reopening the watch proves nothing"
        assert view.age_seconds() > 5
        relay.node_events.set()
        eventually(lambda: not view.stale_reason())

        relay.swallows_node_events = True
        control_plane.create(node_document("a"))
        eventually(lambda: "watch of nodes delivers nothing" in str(view.stale_reason()), seconds=20)
        relay.swallows_node_events = False
        eventually(lambda: not view.stale_reason() and "a" in view.snapshot().nodes)


def test_one_node_and_its_running_pods_are_read_past_the_cache(control_plane):
    control_plane.create(
        *(node_document(name, providerID=f"cloud://{name}") for name in ("a", "ab")),
        *(pod_document(name, nodeName=node) for name, node in {"on": "a", "ended": "a", "off": "ab"}.items()),
    )
    control_plane.client.patch(f"{PODS}/ended/status", {"status": {"phase": "Succeeded"}})
    view = ClusterCache(KubeClient.from_kubeconfig(control_plane.shipped_kubeconfig()), lambda: None)
    for name in ("a", None):
        found = view.read_node(name, "cloud://a")
        assert (list(found.nodes), [pod.name for pod in found.pods()]) == (["a"], ["on"])
    assert not view.read_node("gone", "cloud://gone").nodes


def test_the_view_is_stale_while_the_server_is_away_and_then_catches_up(control_plane):
    control_plane.create(pod_document("goes"), pod_document("stays"))
    with viewing(control_plane.client) as view:
        stays = view.snapshot().unbound[1]
        control_plane.stop_api_server()
        eventually(view.stale_reason, seconds=20)
        assert len(view.snapshot().unbound) == 2

        control_plane.start_api_server()
        control_plane.client.delete(f"{PODS}/goes", NOW)
        eventually(lambda: not view.stale_reason() and len(view.snapshot().unbound) == 1)
        assert view.snapshot().unbound[0] is stays


def test_the_view_is_stale_while_the_server_hangs(control_plane):
    with viewing(control_plane.client) as view:
        with control_plane.hanging():
            eventually(view.stale_reason, seconds=20)
            assert view.age_seconds() > 5
        control_plane.create(node_document("a"))
        eventually(lambda: not view.stale_reason() and view.snapshot().nodes)


def test_a_view_without_rights_says_which_it_lacks(control_plane):
    certificate, key = control_plane.authority.issue("nobody")
    user = {"client-certificate": certificate.name, "client-key": key.name}
    client = KubeClient.from_kubeconfig(control_plane.write_kubeconfig("nobody", user))
    with pytest.raises(DeniedError, match='User "nobody" cannot list resource "nodes"'):
        read_cluster(client)


def test_lists_are_read_page_by_page(control_plane):
    control_plane.create(*(node_document(f"node-{number}") for number in range(5)))
    assert len(list(control_plane.client.pages("/api/v1/nodes", {"limit": 2}))) == 3
    assert len(control_plane.client.list("/api/v1/nodes", {"limit": 2})) == 5


def test_refusals_are_named_for_the_next_move(control_plane):
    client = control_plane.client
    control_plane.create(node_document("a"))
    with pytest.raises(NotFoundError):
        client.get(api_path("api", "v1", "nodes", "b"))
    with pytest.raises(ConflictError):
        client.patch("/api/v1/nodes/a", {"metadata": {"resourceVersion": "1", "labels": {"a": "b"}}})
    with pytest.raises(RefusedError, match="Invalid value"):
        client.patch("/api/v1/nodes/a", {"metadata": {"labels": {"a": "not a label"}}})
