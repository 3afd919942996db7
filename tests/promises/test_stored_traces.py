"""Stored traces open whole. That of version 1 was written by commit 35022eb."""

from autoscaler_adapter.inputs.trace import read_trace
from autoscaler_adapter.model.names import GPU
from autoscaler_adapter.model.trace import TracePod
from tests.support.builders import GPUMEM
from tests.support.shared import ROOT

STORED = ROOT / "tests/promises/stored"


def test_a_trace_of_version_1():
    assert read_trace(str(STORED / "v1/trace.csv")) == [
        TracePod("default/chat-0", 0, 3600, {"cpu": 500, "memory": 2**30, GPU: 1, GPUMEM: 3000}),
        TracePod("1/batch", 30, 1, {"cpu": 2000, "ephemeral-storage": 2**20}),
        TracePod("default/chat-0#2", 3700, 60, {"memory": 1500, "volcano.sh/vgpu-number": 2}),
    ]


def test_a_trace_of_version_2():
    hami, kai, dra = read_trace(str(STORED / "v2/trace.csv"))
    assert hami == TracePod("a/hami", 0, 600, {"cpu": 500, GPU: 1, GPUMEM: 3000, "example.com/nic": 2})
    share = {"gpu-fraction": "0.25", "gpu-fraction-num-devices": "2"}
    assert kai == TracePod("a/kai", 10, 600, {"memory": 2**30}, share)
    ((request,),) = dra.claim.requests
    assert (request.device_class, request.devices, request.capacity) == (
        "gpu.nvidia.com",
        2,
        {"memory": 2**32},
    )
