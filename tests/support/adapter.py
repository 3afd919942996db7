"""The real `serve` command as a child process, on simulated pools."""

import sys
from contextlib import contextmanager

import grpc
import httpx
import yaml

from tests.support.processes import Program, free_port, listens
from tests.support.serving import Autoscaler


def input_text(max_size=10, min_size=0, server_type="g4dn.xlarge", **config):
    pool = {
        "name": "t4",
        "providerSpec": {"name": "aws", "region": "us-east-1"},
        "serverType": server_type,
        "autoscaler": {"min": min_size, "max": max_size},
    }
    spec = {
        "providers": [{"name": "aws", "providerType": "aws"}],
        "nodePools": {"dynamic": [pool]},
        "kubernetes": {"clusters": [{"name": "test", "pools": {"compute": ["t4"]}}]},
    }
    manifest = {"apiVersion": "claudie.io/v1beta1", "kind": "InputManifest", "spec": spec}
    settings = {"apiVersion": "autoscaler-adapter/v1", "kind": "Config", "sharing": {"mode": "hami"}}
    settings["pools"] = {"t4": {"backend": {"type": "simulated"}}}
    return yaml.safe_dump_all([manifest | {"metadata": {"name": "test"}}, settings | config])


class Adapter(Program):
    def __init__(self, folder, *options, **inputs):
        self.port, self.http_port = free_port(), free_port()
        self.input = folder / f"input-{self.port}.yaml"
        self.input.write_text(input_text(**inputs))
        super().__init__(
            folder / f"adapter-{self.port}.log",
            *(sys.executable, "-m", "autoscaler_adapter", "serve", "--offline", "-f", self.input),
            *("--listen", f"127.0.0.1:{self.port}", "--http-listen", f"127.0.0.1:{self.http_port}", *options),
        )
        self.autoscaler = Autoscaler(grpc.insecure_channel(f"127.0.0.1:{self.port}"))

    def get(self, path):
        return httpx.get(f"http://127.0.0.1:{self.http_port}{path}", trust_env=False, timeout=30)

    def metric(self, sample):
        lines = self.get("/metrics").text.splitlines()
        prefix = f"autoscaler_adapter_{sample} "
        return next((float(line.removeprefix(prefix)) for line in lines if line.startswith(prefix)), None)


@contextmanager
def running_adapter(folder, *options, **inputs):
    adapter = Adapter(folder, *options, **inputs)
    try:
        yield adapter.start().wait_until(lambda: listens(adapter.port))
    finally:
        adapter.autoscaler.channel.close()
        adapter.kill()
    assert "Traceback" not in adapter.output()
