"""Calls from the gRPC process to the Desk in the main process, over sockets that only the two hold."""

import logging
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from autoscaler_adapter.errors import AdapterError, TransientError
from autoscaler_adapter.rpc.api import ProviderApi
from autoscaler_adapter.rpc.endpoint import Endpoints

log = logging.getLogger(__name__)


def answer_calls(line: Connection, target: object) -> None:
    """Serves one line until its other end closes."""
    with line:
        try:
            while True:
                name, arguments = line.recv()
                line.send(_outcome(getattr(target, name), arguments))
        except (EOFError, OSError):
            return


def _outcome(method: Callable[..., object], arguments: tuple[object, ...]) -> object:
    try:
        return method(*arguments)
    except AdapterError as error:
        return error
    except Exception:
        log.exception("%s failed", method.__name__)
        return AdapterError("an unexpected error; see the adapter's log")


class ApiProxy:
    """Stands in for the object at the other end. Each call takes a line for itself."""

    def __init__(self, lines: Iterable[Connection]) -> None:
        self._free: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        for line in lines:
            self._free.put(line)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arguments: object) -> Any:
            line = self._free.get()
            try:
                line.send((name, arguments))
                outcome = line.recv()
            except (EOFError, OSError):
                raise TransientError("the adapter is stopping") from None
            finally:
                self._free.put(line)
            if isinstance(outcome, AdapterError):
                raise outcome
            return outcome

        return call


_LINES = 32
_STOP_SECONDS = 5.0


class GrpcProcess:
    def __init__(self, api: ProviderApi, endpoints: Endpoints, log_format: str, log_level: str) -> None:
        ours, theirs = zip(*(Pipe() for _ in range(1 + _LINES)), strict=True)
        descriptors = [end.fileno() for end in theirs]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "autoscaler_adapter.rpc.grpc_process", *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
        )
        for end in theirs:
            end.close()
        self._control, *lines = ours
        self._control.send((endpoints, log_format, log_level))
        for line in lines:
            threading.Thread(target=answer_calls, args=(line, api), name="desk", daemon=True).start()

    def failure(self) -> str | None:
        """Why it ended, once it has."""
        if self._process.poll() is None:
            return None
        try:
            return str(self._control.recv())
        except (EOFError, OSError):
            return f"the gRPC process ended with status {self._process.returncode}"

    def stop(self) -> None:
        """Lets the calls under way finish."""
        with suppress(OSError):
            self._control.send("stop")
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
