"""A real kube-scheduler, with an extender that records the nodes which passed its filters."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.processes import Program

MAY_BIND = "example.com/may-bind"
"""The extender refuses every node to a pod without this annotation, so that all meet the same cluster."""


class _Extender(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        metadata, nodes = asked["Pod"]["metadata"], asked["NodeNames"]
        self.server.feasible.setdefault(metadata["name"], set(nodes))
        body = json.dumps({"NodeNames": nodes if MAY_BIND in metadata.get("annotations", ()) else []})
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def running_scheduler(plane, folder):
    """Yields the Program and, by a pod's name, its feasible nodes at the first try that found any.

    It lists the cluster before it schedules, so it has seen every object that was made before it started.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Extender) as server:
        server.feasible = {}
        url = f"http://127.0.0.1:{server.server_port}"
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "extenders": [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True}],
        }
        path = folder / "scheduler.json"
        path.write_text(json.dumps(config))
        program = Program(folder / "scheduler.log", "kube-scheduler", f"--config={path}", "--secure-port=0")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield program.start(), server.feasible
        finally:
            program.kill()
            server.shutdown()
