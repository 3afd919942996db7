"""A FakeCompute behind Compute Engine's REST paths, on a loopback port, for the real client."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from adapter_providers.gcp.api import GroupRef
from autoscaler_adapter.errors import NotFoundError
from tests.contract.harness import Fault
from tests.support.fake_gcp import BASE, PROJECT

RETRY_AFTER = None
"""Set by a test: the header that goes with each refusal."""
_PAGE_SIZE = 2
_PATH = re.compile(
    rf"/compute/v1/projects/{PROJECT}/(?P<place>global|aggregated|(?:zones|regions)/[^/]+)"
    r"/(?P<kind>\w+)(?:/(?P<name>[^/]+))?(?:/(?P<verb>\w+))?"
)
_REPLIES = {
    Fault.THROTTLED: (403, "rateLimitExceeded"),
    Fault.DENIED: (403, "forbidden"),
    Fault.SERVER_ERROR: (503, "backendError"),
}


class _FaultError(Exception):
    pass


def _page(items, query):
    start = int(query.get("pageToken", 0))
    end = start + _PAGE_SIZE
    return items[start:end], {"nextPageToken": str(end)} if end < len(items) else {}


def _answer(compute, route, query, body):
    place, name = route["place"], route["name"]
    scope, _, where = place.partition("/")
    ref = GroupRef(name, zone=where) if scope == "zones" else GroupRef(name, region=where)
    match route["kind"], route["verb"]:
        case "instanceGroupManagers", None if scope == "aggregated":
            pattern = query["filter"].removeprefix("name eq ")
            groups, more = _page(
                [each for each in compute.groups("") if re.fullmatch(pattern, each["name"])], query
            )
            items = {}
            for group in groups:
                key = (group.get("zone") or group["region"]).removeprefix(f"{BASE}/")
                items.setdefault(key, {"instanceGroupManagers": []})["instanceGroupManagers"].append(group)
            return {"items": items} | more
        case "instanceGroupManagers", None:
            return compute.group(ref)
        case "instanceGroupManagers", "listManagedInstances":
            members, more = _page(compute.members(ref), query)
            return {"managedInstances": members} | more
        case "instanceGroupManagers", "resize":
            return compute.resize(ref, int(query["size"]), query["requestId"])
        case "instanceGroupManagers", "deleteInstances":
            (url,) = body["instances"]
            return compute.delete_member(ref, url, query["requestId"])
        case "operations", "wait":
            return compute.wait(ref, name)
        case "instanceTemplates", None:
            return compute.template(f"{BASE}/{place}/instanceTemplates/{name}")
        case "machineTypes", None:
            return compute.machine_type(where, name)
    raise NotFoundError("no such path")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, compute = urlsplit(self.path), self.server.compute
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")

        def effect():
            with compute.lock:
                return _answer(compute, route, dict(parse_qsl(url.query)), body)

        if not (route := _PATH.fullmatch(url.path)):
            self._refuse(404, "notFound")
            return
        try:
            self._send(200, self.server.faults.run(route["verb"] or route["kind"], effect, _FaultError))
        except NotFoundError:
            self._refuse(404, "notFound")
        except _FaultError as error:
            # With no reply the connection drops, which the client takes as it takes a time-out.
            if reply := _REPLIES.get(error.args[0]):
                self._refuse(*reply)

    do_POST = do_GET

    def _refuse(self, status, reason):
        self._send(status, {"error": {"code": status, "message": reason, "errors": [{"reason": reason}]}})

    def _send(self, status, document):
        payload = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        if RETRY_AFTER and status >= 400:
            self.send_header("Retry-After", RETRY_AFTER)
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass


@contextmanager
def serving_compute(compute, faults, monkeypatch):
    """Points the adapter's GCP clients at `compute`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.compute, server.faults = compute, faults
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AUTOSCALER_ADAPTER_GCP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", PROJECT)
        try:
            yield
        finally:
            server.shutdown()
