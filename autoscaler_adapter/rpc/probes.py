"""Probes and metrics over HTTP, on a port of their own."""

import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from autoscaler_adapter.errors import AdapterError, RefusedError
from autoscaler_adapter.rpc.endpoint import Address

Route = Callable[[], bytes]
"""Returns the body, or raises AdapterError for a 503."""


def serve_http(address: Address, routes: dict[str, Route]) -> ThreadingHTTPServer:
    # Routes borrow the gRPC calls' lines to the main process, and this port is open to the cluster.
    few_at_a_time = threading.Semaphore(2)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = HTTPStatus.NOT_FOUND, b"not found\n"
            if route := routes.get(self.path.partition("?")[0]):
                try:
                    with few_at_a_time:
                        status, body = HTTPStatus.OK, route()
                except AdapterError as error:
                    status, body = HTTPStatus.SERVICE_UNAVAILABLE, f"{error}\n".encode()
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes are not news."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET

        def handle_error(self, request: object, client_address: object) -> None:
            """A client that hangs up is not news either."""

    try:
        server = Server((address.host, address.port), Handler)
    except OSError as error:
        raise RefusedError(f"cannot listen on {address} ({error.strerror}); change --http-listen") from None
    threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
    return server
