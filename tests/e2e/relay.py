"""A way to the API server on which one client's watches of nodes can be made to lag."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import yaml

_HEADERS = ("Accept", "Content-Type")


class Relay:
    def __init__(self, plane, kubeconfig):
        self.node_events = threading.Event()
        """Clear it to hold them back."""
        self.node_events.set()
        self.swallows_node_events = False
        """Drops them instead, while each watch still ends on time."""
        document = yaml.safe_load(kubeconfig.read_text())
        signed_in = {"Authorization": f"Bearer {document['users'][0]['user']['token']}"}
        self.upstream = httpx.Client(
            base_url=plane.url, verify=plane.trust, headers=signed_in, timeout=None, trust_env=False
        )
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.relay = self
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        document["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self._server.server_port}"}
        self.kubeconfig = kubeconfig.with_name("relayed.kubeconfig")
        self.kubeconfig.write_text(yaml.safe_dump(document))

    def close(self):
        self.node_events.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def _pass_on(self):
        relay, body = self.server.relay, self.rfile.read(int(self.headers["Content-Length"] or 0))
        headers = {name: self.headers[name] for name in _HEADERS if name in self.headers}
        watches_nodes = self.path.startswith("/api/v1/nodes?") and "watch=true" in self.path
        with (
            suppress(ConnectionError, httpx.HTTPError),
            relay.upstream.stream(self.command, self.path, headers=headers, content=body) as reply,
        ):
            self.send_response(reply.status_code)
            self.send_header("Content-Type", reply.headers["Content-Type"])
            self.end_headers()
            for chunk in reply.iter_bytes():
                if watches_nodes:
                    relay.node_events.wait()
                if not (watches_nodes and relay.swallows_node_events):
                    self.wfile.write(chunk)
            if watches_nodes:
                relay.node_events.wait()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _pass_on

    def log_message(self, *_arguments):
        pass
