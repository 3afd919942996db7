"""Real programs on loopback: finding, starting and waiting for them."""

import json
import os
import random
import shutil
import socket
import subprocess
import time

import pytest

_ports = random.SystemRandom()


def require(*programs, insist_with):
    """Skips without them, or fails where the environment variable `insist_with` is 1."""
    if missing := [program for program in programs if not shutil.which(program)]:
        give_up = pytest.fail if os.environ.get(insist_with) == "1" else pytest.skip
        give_up(f"not on PATH: {', '.join(missing)}")


def free_port():
    """From below the ephemeral range, so that no outgoing connection takes it while its server restarts."""
    while True:
        port = _ports.randrange(10_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(check, what="the condition", seconds=60, every=0.05):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(every)
    return result


def json_lines(log):
    """The whole lines of a log, whose writer may be in the middle of the last, or was killed there."""
    return [json.loads(line) for line in log.read_bytes().split(b"\n")[:-1]]


class Program:
    """A child process that appends to a log, and can be killed and started again."""

    def __init__(self, log, *argv, env=()):
        self.log, self.argv, self.env = log, [str(word) for word in argv], dict(env)
        self.process = None

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | self.env
            )
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def output(self):
        return self.log.read_text(errors="replace")

    def check_alive(self):
        ended = self.process and self.process.poll() is not None
        assert not ended, f"{self.argv[0]} exited with {self.process.returncode}:\n{self.output()[-3000:]}"

    def wait_until(self, check, seconds=300):
        eventually(lambda: self.check_alive() or check(), f"{self.argv[0]} (see {self.log})", seconds, 0.2)
        return self
