"""`make demo`: the real server on the example manifest, asked what the cluster-autoscaler would ask."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import click
import grpc

from autoscaler_adapter._proto import core_v1_pb2 as core
from autoscaler_adapter._proto import externalgrpc_pb2 as wire
from autoscaler_adapter.cli.render import print_table

EXAMPLES = Path(__file__).parents[1] / "manifests" / "examples"
ADAPTER = (sys.executable, "-m", "autoscaler_adapter")
INPUT = ("--offline", "-f", EXAMPLES / "input-manifest.yaml", "-f", EXAMPLES / "config.yaml")
PLAN = (*ADAPTER, "plan", *INPUT, "-f", EXAMPLES / "workloads.yaml")
SIMULATE = (*ADAPTER, "simulate", *INPUT, "--trace", EXAMPLES / "trace.csv")
SERVICE = wire.DESCRIPTOR.services_by_name["CloudProvider"]
RESOURCES = ("cpu", "memory", "nvidia.com/gpu", "nvidia.com/gpumem", "nvidia.com/gpucores")


@contextmanager
def server():
    """Yields a function that makes one gRPC call."""
    command = (*ADAPTER, "serve", *INPUT, "--listen", "127.0.0.1:0")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            with grpc.insecure_channel(address_of(process), [("grpc.enable_http_proxy", 0)]) as channel:

                def call(name, **fields):
                    method = SERVICE.methods_by_name[name]
                    request = getattr(wire, method.input_type.name)(**fields).SerializeToString()
                    reply = channel.unary_unary(f"/{SERVICE.full_name}/{name}")(request, timeout=5)
                    return getattr(wire, method.output_type.name).FromString(reply)

                yield call
        finally:
            process.terminate()


def address_of(process):
    log = []
    for line in process.stderr:
        if listening := re.search(r"listening on (\S+)", line):
            return listening[1]
        log.append(line)
    raise SystemExit("".join(log))


def heading(text):
    print(f"\n== {text}\n", flush=True)


def show_templates(call):
    rows = []
    for group in call("NodeGroups").groups:
        offered = core.Node.FromString(
            call("NodeGroupTemplateNodeInfo", id=group.id).node_bytes
        ).status.allocatable
        amounts = [offered[name].text if name in offered else "-" for name in RESOURCES]
        rows.append([group.id, f"{group.min_size}-{group.max_size}", *amounts])
    print_table(["pool", "size", *(name.removeprefix("nvidia.com/") for name in RESOURCES)], rows)


def grow(call, scale_up):
    rows = []
    for pool, delta in scale_up.items():
        before = call("NodeGroupTargetSize", id=pool).target_size
        call("NodeGroupIncreaseSize", id=pool, delta=delta)
        call("Refresh")
        after = call("NodeGroupTargetSize", id=pool).target_size
        for each in call("NodeGroupNodes", id=pool).instances:
            rows.append(
                [pool, f"{before} -> {after}", each.id, wire.Instances.State.Name(each.status.state).lower()]
            )
    print_table(["pool", "target", "machine", "state"], rows)


@click.command(help=__doc__)
@click.option(
    "--page", type=click.Path(dir_okay=False, path_type=Path), default="build/demo.html", show_default=True
)
def main(page):
    with server() as call:
        heading("1. What a new node of each pool offers, as the cluster-autoscaler is told over gRPC")
        show_templates(call)
        heading("2. What manifests/examples/workloads.yaml needs, card by card (autoscaler-adapter plan)")
        subprocess.run(PLAN, check=True)
        heading("3. Growing those pools over gRPC. They are simulated, so nothing is bought")
        grow(call, json.loads(subprocess.check_output([*PLAN, "-o", "json"]))["scaleUp"])
    heading("4. What the pods of manifests/examples/trace.csv cost over time (autoscaler-adapter simulate)")
    page.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([*SIMULATE, "--html", page], check=True)
    print(f"\nIts page, with plots: {page.resolve().as_uri()}")
    print("For the status page of a live simulated cluster: make demo-live")


if __name__ == "__main__":
    main()
