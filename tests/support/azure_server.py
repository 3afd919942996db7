"""A FakeAzure behind Resource Manager's REST paths, on a loopback port, for the real SDK."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from adapter_providers.azure.api import SetRef
from autoscaler_adapter.errors import ConflictError, NotFoundError, TransientError
from tests.contract.harness import Fault
from tests.support.fake_azure import SUBSCRIPTION

_PAGE_SIZE = 3
_PATH = re.compile(
    rf"/subscriptions/{SUBSCRIPTION}(?:/resourceGroups/(?P<group>[^/]+))?/providers/Microsoft.Compute"
    r"(?:/locations/\w+)?/(?P<kind>\w+)(?:/(?P<name>[^/]+))?(?:/(?P<verb>\w+))?"
)
_REPLIES = {
    Fault.THROTTLED: (429, "OperationNotAllowed", "Too many requests have been received."),
    Fault.DENIED: (403, "AuthorizationFailed", "The client does not have authorization."),
    Fault.SERVER_ERROR: (503, "InternalOperationError", "Try again."),
}


class _FaultError(Exception):
    pass


class Handler(BaseHTTPRequestHandler):
    """`faults.choose` may also return a status, a code, a message and a Retry-After."""

    def do_GET(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if not (route := _PATH.fullmatch(url.path)):
            self._refuse(404, "SubscriptionNotFound", "")
            return
        name, answer = self._route(route, dict(parse_qsl(url.query)), body)

        def effect():
            with self.server.azure.lock:
                return answer()

        try:
            self.reply(*self.server.faults.run(name, effect, _FaultError))
        except NotFoundError as error:
            self._refuse(404, str(error), "")
        except ConflictError as error:
            self._refuse(412, str(error), "")
        except TransientError as error:
            self._refuse(429, str(error), "", str(error.retry_after))
        except _FaultError as error:
            fault = error.args[0]
            # With no reply the connection drops, which the client takes as it takes a time-out.
            if reply := _REPLIES.get(fault) if isinstance(fault, Fault) else fault:
                self._refuse(*reply)

    do_POST = do_PATCH = do_GET

    def _route(self, route, query, body):
        azure, ref = self.server.azure, SetRef(route["group"], route["name"])

        def page(items):
            start = int(query.get("skip", 0))
            more = urlencode(query | {"skip": start + _PAGE_SIZE})
            link = {"nextLink": f"{self.server.url}{route[0]}?{more}"} if items[start + _PAGE_SIZE :] else {}
            return 200, {"value": items[start : start + _PAGE_SIZE], **link}

        def members(items):
            if query.get("$expand") != "instanceView":
                for each in items:
                    del each["properties"]["instanceView"]
            return page(items)

        def resize():
            assert body.keys() == {"sku"}
            operation = azure.resize(ref, body["sku"]["capacity"], self.headers.get("If-Match"))
            return 200, {"name": ref.name}, {"Azure-AsyncOperation": operation}

        def delete():
            (member,) = body["instanceIds"]
            azure.delete_member(ref, member)
            return 202, None

        def flexible():
            set_id = re.fullmatch("'virtualMachineScaleSet/id' eq '(.*)'", query["$filter"])[1]
            return members(azure.flexible_members(ref._replace(name=set_id.rpartition("/")[2]), set_id))

        return {
            "GET virtualMachineScaleSets": ("scale_sets", lambda: page(azure.scale_sets(ref.resource_group))),
            "GET virtualMachineScaleSets/*": ("scale_set", lambda: (200, azure.scale_set(ref))),
            "GET virtualMachineScaleSets/*/virtualMachines": (
                "members",
                lambda: members(azure.uniform_members(ref)),
            ),
            "GET virtualMachines": ("members", flexible),
            "PATCH virtualMachineScaleSets/*": ("resize", resize),
            "POST virtualMachineScaleSets/*/delete": ("delete", delete),
            "GET operations/*": ("operation", lambda: (200, azure.operation(self.path))),
        }[f"{self.command} {'/'.join(filter(None, (route['kind'], ref.name and '*', route['verb'])))}"]

    def _refuse(self, status, code, message, retry_after=None):
        headers = {"Retry-After": retry_after} if retry_after else {}
        self.reply(status, {"error": {"code": code, "message": message}}, headers)

    def reply(self, status, document, headers=()):
        payload = b"" if document is None else json.dumps(document).encode()
        self.send_response(status)
        for key, value in {"Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(key, value)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass


@contextmanager
def serving_azure(azure, faults, monkeypatch, handler=Handler, tls=None):
    """Points the adapter's Azure clients at `azure`. With `tls`, an SSLContext, they sign in."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.azure, server.faults = azure, faults
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AUTOSCALER_ADAPTER_AZURE_ENDPOINT", server.url)
        monkeypatch.setenv("ARM_SUBSCRIPTION_ID", SUBSCRIPTION)
        try:
            yield server
        finally:
            server.shutdown()
