"""Starts the gRPC process, and carries its calls to the main process's ProviderApi over private pipes."""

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

_PIPES = 32
_STOP_SECONDS = 5.0


def _answer_calls(pipe: Connection, api: ProviderApi) -> None:
    """Runs the calls that arrive on one pipe, until its other end closes."""
    with pipe, suppress(EOFError, OSError):
        while True:
            pipe.send(_outcome(api, *pipe.recv()))


def _outcome(api: ProviderApi, name: str, arguments: tuple[object, ...]) -> object:
    try:
        return getattr(api, name)(*arguments)
    except AdapterError as error:
        return error
    except Exception:
        log.exception("%s failed", name)
        return AdapterError("an unexpected error; see the adapter's log")


class ApiProxy:
    """The gRPC process's stand-in for ProviderApi. Each call has one pipe to itself while it runs."""

    def __init__(self, pipes: Iterable[Connection]) -> None:
        self._free: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        for pipe in pipes:
            self._free.put(pipe)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arguments: object) -> Any:
            pipe = self._free.get()
            try:
                pipe.send((name, arguments))
                outcome = pipe.recv()
            except (EOFError, OSError):
                raise TransientError("the adapter is stopping") from None
            finally:
                self._free.put(pipe)
            if isinstance(outcome, AdapterError):
                raise outcome
            return outcome

        return call


class GrpcProcess:
    """The child process that serves gRPC, and the threads that answer its calls to `api`."""

    def __init__(self, api: ProviderApi, endpoints: Endpoints, log_format: str, log_level: str) -> None:
        ours, theirs = zip(*(Pipe() for _ in range(1 + _PIPES)), strict=True)
        descriptors = [end.fileno() for end in theirs]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "autoscaler_adapter.rpc.grpc_process", *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
        )
        for end in theirs:
            end.close()
        self._control, *pipes = ours
        self._control.send((endpoints, log_format, log_level))
        for pipe in pipes:
            threading.Thread(target=_answer_calls, args=(pipe, api), name="provider-api", daemon=True).start()

    def failure(self) -> str | None:
        """Returns why the process ended, or None while it runs."""
        if self._process.poll() is None:
            return None
        try:
            return str(self._control.recv())
        except (EOFError, OSError):
            return f"the gRPC process ended with status {self._process.returncode}"

    def stop(self) -> None:
        """Stops the process, letting calls in progress finish."""
        with suppress(OSError):
            self._control.send("stop")
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
