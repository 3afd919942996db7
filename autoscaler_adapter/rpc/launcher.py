"""Starts and stops the process that listens, from the main one."""

import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing import Pipe

from autoscaler_adapter.rpc.desk import Desk
from autoscaler_adapter.rpc.endpoint import Endpoints
from autoscaler_adapter.rpc.lines import answer_calls

_LINES = 32
_STOP_SECONDS = 5.0


class FrontProcess:
    def __init__(self, desk: Desk, endpoints: Endpoints, log_format: str, log_level: str) -> None:
        ours, theirs = zip(*(Pipe() for _ in range(1 + _LINES)), strict=True)
        descriptors = [end.fileno() for end in theirs]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "autoscaler_adapter.rpc.front", *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
        )
        for end in theirs:
            end.close()
        self._control, *lines = ours
        self._control.send((endpoints, log_format, log_level))
        for line in lines:
            threading.Thread(target=answer_calls, args=(line, desk), name="desk", daemon=True).start()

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
