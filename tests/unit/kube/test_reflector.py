"""What a real API server cannot be made to do on cue, from a scripted one on loopback."""

import json
import queue
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from autoscaler_adapter.kube.cache import ClusterCache, read_cluster
from autoscaler_adapter.kube.client import KubeClient
from autoscaler_adapter.kube.kubeconfig import Access
from autoscaler_adapter.kube.store import Store
from tests.support.documents import pod_document
from tests.support.processes import eventually
from tests.support.watched import watched_part


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        kind = url.path.rpartition("/")[2]
        server.lists[kind] += "watch=true" not in url.query
        self.send_response(server.codes.get(kind, 200))
        self.end_headers()
        with suppress(ConnectionError):
            if "watch=true" not in url.query or kind in server.codes:
                page = {"metadata": {"resourceVersion": "1"}, "items": server.items.get(kind)}
                self.wfile.write(json.dumps(page).encode())
                return
            server.watches[kind].append(url.query)
            while event := server.events[kind].get():
                self.wfile.write(json.dumps(event).encode() + b"\n")

    def log_message(self, *_arguments):
        pass


@pytest.fixture
def server():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.codes, server.items, server.lists = {}, {}, Counter()
    server.watches, server.events = defaultdict(list), defaultdict(queue.SimpleQueue)
    server.client = KubeClient(lambda: Access("test", f"http://127.0.0.1:{server.server_port}"))
    server.view = ClusterCache(server.client, lambda: None)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.view.stop()
    for events in list(server.events.values()):
        events.put(None)
    server.shutdown()
    server.server_close()


def started(server):
    server.view.start()
    assert server.view.wait_synced(60), server.view.stale_reason()
    return server.view


def names(view):
    return [pod.name for pod in view.snapshot().unbound]


def test_after_410_gone_the_list_is_read_again_and_replaces_the_old(server):
    server.items["pods"] = [pod_document("old")]
    view = started(server)
    server.items["pods"] = [pod_document("new")]
    server.events["pods"].put({"type": "ERROR", "object": {"code": 410}})
    eventually(lambda: names(view) == ["new"] and not view.stale_reason())


def test_a_watch_goes_on_from_its_last_bookmark_with_no_new_list(server):
    started(server)
    server.events["pods"].put({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "77"}}})
    server.events["pods"].put(None)
    eventually(lambda: len(server.watches["pods"]) == 2)
    assert "resourceVersion=77" in server.watches["pods"][1]
    assert server.lists["pods"] == 1


def test_a_malformed_pod_affects_only_itself_and_keeps_its_last_good_state(server, caplog):
    server.items["pods"] = [pod_document("bad", {"cpu": "lots"}), None, pod_document("good")]
    view = started(server)
    for pod in (
        pod_document("good", tolerations=7),
        pod_document("good", tolerations=8),
        pod_document("last"),
    ):
        server.events["pods"].put({"type": "MODIFIED", "object": pod})
    eventually(lambda: names(view) == ["good", "last"])
    assert sum("cannot read good" in message for message in caplog.messages) == 1

    server.events["pods"].put({"type": "DELETED", "object": pod_document("good", tolerations=8)})
    eventually(lambda: names(view) == ["last"])


def test_only_the_node_whose_pods_changed_gets_a_new_tuple(server):
    server.items["pods"] = [pod_document(node, nodeName=node) for node in "ab"]
    view = started(server)
    before = view.snapshot()
    assert view.snapshot() is before

    server.events["pods"].put({"type": "ADDED", "object": pod_document("more", nodeName="b")})
    eventually(lambda: len(view.snapshot().pods_by_node["b"]) == 2)
    assert view.snapshot().pods_by_node["a"] is before.pods_by_node["a"]
    assert len(before.pods_by_node["b"]) == 1


@pytest.mark.parametrize("code", [403, 404])
def test_quotas_and_pod_groups_may_be_forbidden_or_absent(server, code):
    server.codes = {"resourcequotas": code, "podgroups": code}
    assert started(server).snapshot() == watched_part(read_cluster(server.client))


def test_pod_groups_outlast_one_refusal_but_not_many(server):
    server.items["podgroups"] = [{"metadata": {"name": "gang"}}]
    view = started(server)
    server.codes["podgroups"] = 403
    server.events["podgroups"].put(None)
    eventually(lambda: not view.snapshot().pod_groups)
    assert server.lists["podgroups"] >= 4
    assert view.stale_reason() is None


@pytest.mark.parametrize("code", [403, 429, 500])
def test_without_pods_the_view_is_stale_until_they_can_be_listed(server, code):
    server.codes["pods"] = code
    server.view.start()
    eventually(lambda: f"HTTP {code}" in server.view.stale_reason())
    assert not server.view.wait_synced(0)
    server.codes.clear()
    assert server.view.wait_synced(60)


def test_stopping_ends_threads_that_wait_on_a_silent_watch(server):
    others = set(threading.enumerate())
    view = started(server)
    watching = [thread for thread in set(threading.enumerate()) - others if thread.name.startswith("watch-")]
    view.stop()
    assert len(watching) == len(Store().tables)
    eventually(lambda: not any(thread.is_alive() for thread in watching), seconds=20)
