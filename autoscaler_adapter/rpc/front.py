"""The process that listens.

The autoscaler makes three calls for each node in each loop, and one busy Python thread beside the server
would make every one of them wait for the interpreter lock. So the server has a process to itself, and
watching, planning and cloud calls stay in the main one.
"""

import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import cast

from autoscaler_adapter.errors import AdapterError, TransientError
from autoscaler_adapter.rpc.desk import Desk
from autoscaler_adapter.rpc.endpoint import Endpoints
from autoscaler_adapter.rpc.lines import Remote
from autoscaler_adapter.rpc.probes import serve_http
from autoscaler_adapter.rpc.server import Server
from autoscaler_adapter.rpc.servicer import Servicer
from autoscaler_adapter.telemetry.logs import log_for_server
from autoscaler_adapter.telemetry.metrics import RpcMetrics

log = logging.getLogger("autoscaler_adapter.rpc")

_CATCH_UP_SECONDS = 0.5
_GRACE_SECONDS = 3.0


class _Front:
    def __init__(self, desk: Desk, endpoints: Endpoints) -> None:
        self._desk = desk
        self._endpoints = endpoints
        self._metrics = RpcMetrics()
        self.server: Server | None = None

    def run(self) -> None:
        if self._endpoints.http:
            routes = {"/healthz": self._live, "/readyz": self._ready, "/metrics": self._all_metrics}
            serve_http(self._endpoints.http, routes)
        self._desk.wait_until_open()
        servicer = Servicer(self._desk)
        self.server = Server(servicer, self._endpoints.grpc, self._endpoints.tls, self._metrics)
        log.info("listening on %s%s", self.server.address, " with mutual TLS" if self._endpoints.tls else "")
        while True:
            time.sleep(_CATCH_UP_SECONDS)
            with suppress(AdapterError):
                servicer.catch_up()

    def _live(self) -> bytes:
        if fault := self._desk.fault():
            raise TransientError(fault)
        return b"ok\n"

    def _ready(self) -> bytes:
        if self.server is None:
            raise TransientError("still starting")
        return self._live()

    def _all_metrics(self) -> bytes:
        return self._desk.metrics() + self._metrics.exposition()


def _leave_when_told(control: Connection, front: _Front) -> None:
    """Leaves at once if the main process was killed, so that its successor finds the port free."""
    with suppress(EOFError, OSError):
        control.recv()
        if front.server:
            front.server.stop(_GRACE_SECONDS)
    os._exit(0)


def _main() -> None:
    # A signal to the whole process group must not end the two out of order.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    control, *lines = (Connection(int(descriptor)) for descriptor in sys.argv[1:])
    endpoints, log_format, log_level = control.recv()
    log_for_server(log_format, log_level)
    front = _Front(cast(Desk, Remote(lines)), endpoints)
    threading.Thread(target=_leave_when_told, args=(control, front), daemon=True).start()
    try:
        front.run()
    except AdapterError as error:
        with suppress(OSError):
            control.send(str(error))
        os._exit(1)


if __name__ == "__main__":
    _main()
