"""Calls from the gRPC process to the Desk in the main process, over sockets that only the two hold."""

import logging
import queue
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from typing import Any

from autoscaler_adapter.errors import AdapterError, TransientError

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


class Remote:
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
