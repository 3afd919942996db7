"""Serves the page and /status.json over HTTP."""

import json
import logging
import threading
from contextlib import nullcontext
from functools import partial
from http import HTTPStatus
from importlib import resources

from autoscaler_adapter.http import HttpServer, Reply, Route, refusal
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


class StatusServer(HttpServer):
    """The HTTP server of one board."""

    def __init__(self, address: Address, board: Board) -> None:
        self._board, self._large_answer = board, threading.Lock()
        routes: dict[str, Route] = {path: partial(_file, *file) for path, file in FILES.items()}
        super().__init__(address, routes | {"/status.json": self._status}, "the status", "--status-listen")

    def start(self) -> None:
        super().start()
        log.info("the status page is at http://%s/", Address(self.address.host, self.server_address[1]))
        if not self.address.is_loopback:
            log.warning("whoever reaches %s can read the names of all pods and nodes", self.address)

    def _status(self, text: str) -> Reply:
        try:
            query = Query.parse(text)
        except ValueError as error:
            return refusal(HTTPStatus.BAD_REQUEST, str(error))
        # A large answer takes seconds, and several at once would crowd out planning.
        is_large = query.limit is None or query.limit > _LARGE_LIMIT
        with self._large_answer if is_large else nullcontext():
            # `dumps` is quicker, but keeps every other thread waiting until it is done.
            body = "".join(_ENCODER.iterencode(self._board.document(query)))
        return Reply(body.encode(), "application/json")


def _file(name: str, media_type: str, _query: str) -> Reply:
    return Reply((resources.files(__package__) / "page" / name).read_bytes(), media_type)
