"""Serves the page and /status.json over HTTP. It answers GET and HEAD, and nothing else."""

import json
import logging
import socket
import sys
import threading
from contextlib import nullcontext
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib import resources
from socketserver import ThreadingTCPServer
from urllib.parse import urlsplit

from autoscaler_adapter.errors import AdapterError
from autoscaler_adapter.model.address import Address
from autoscaler_adapter.status.board import Board
from autoscaler_adapter.status.query import Query

log = logging.getLogger(__name__)

FILES = {
    "/": ("index.html", "text/html"),
    "/status.css": ("status.css", "text/css"),
    "/status.js": ("status.js", "text/javascript"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
}
_LARGE_LIMIT = 100
_ENCODER = json.JSONEncoder(separators=(",", ":"))
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Allow": "GET, HEAD",
}


class StatusServer(ThreadingTCPServer):
    """Listens from when it is made, and answers once started. Raises AdapterError if it cannot listen."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 32

    def __init__(self, address: Address, board: Board) -> None:
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        self.address, self.board = address, board
        self.large_answer = threading.Lock()
        try:
            super().__init__((address.host, address.port), _Handler)
        except (OSError, UnicodeError) as error:
            raise AdapterError(f"cannot listen on {address} for --status-listen: {error}") from None

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, name="serving the status", daemon=True).start()
        log.info("the status page is at http://%s/", Address(self.address.host, self.server_address[1]))
        if not self.address.is_loopback:
            log.warning("whoever reaches %s can read the names of all pods and nodes", self.address)

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exception(), OSError):
            log.exception("a request for the status failed")


class _Handler(BaseHTTPRequestHandler):
    server: StatusServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 30

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if self.server.address.is_loopback and not _names_loopback(self.headers.get("Host", "")):
            # Any web page can point a name of its own at 127.0.0.1, and would then read this as its own.
            self._refuse(HTTPStatus.FORBIDDEN, "ask for this page as localhost or 127.0.0.1")
        elif path == "/status.json":
            self._send_status(query)
        elif path in FILES:
            name, kind = FILES[path]
            self._send(HTTPStatus.OK, kind, (resources.files(__package__) / "page" / name).read_bytes())
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "there is only / and /status.json")

    def do_POST(self) -> None:
        self._refuse(HTTPStatus.METHOD_NOT_ALLOWED, "the status is read-only")

    do_HEAD = do_GET
    do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_POST

    def _send_status(self, text: str) -> None:
        try:
            query = Query.parse(text)
        except ValueError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
            return
        # A large answer takes seconds, and several at once would crowd out planning.
        is_large = query.limit is None or query.limit > _LARGE_LIMIT
        try:
            with self.server.large_answer if is_large else nullcontext():
                # `dumps` is quicker, but keeps every other thread waiting until it is done.
                body = "".join(_ENCODER.iterencode(self.server.board.document(query)))
        except Exception:
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, "the status failed; see the adapter's log")
            raise
        self._send(HTTPStatus.OK, "application/json", body.encode())

    def _refuse(self, status: HTTPStatus, why: str) -> None:
        self.close_connection = True
        self._send(status, "text/plain", f"{why}\n".encode())

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response_only(status)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (
            _HEADERS | own | ({"Connection": "close"} if self.close_connection else {})
        ).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def _names_loopback(host: str) -> bool:
    """Any port will do, as a port-forward may choose its own."""
    try:
        return Address(urlsplit(f"//{host}").hostname or "", 0).is_loopback
    except ValueError:
        return False
