"""The libraries that are timed. Each has a module, which only that library's own processes import.

A module has `describe()`, giving its version and device, and `variants(row, settings)`, giving a function that
prepares a Trial for each way of running the row that is worth trying. It may have `release()`, to give cached
memory back, and `held_bytes()`, if it knows what it holds on the GPU.
"""

import importlib.util
from collections.abc import Callable
from typing import NamedTuple

from tools.benchmark.row import NETWORKS, ONNX_FILE, Row


class Contender(NamedTuple):
    title: str
    module: str
    needs: tuple[str, ...]
    takes: Callable[[Row], bool]
    # Roughly how long it takes to prepare a row, beside the others. Processes are shared out by this.
    cost: float = 1.0
    # The GPU memory that a prepared row keeps, as a multiple of its operands.
    holds: float = 4.0
    environment: tuple[tuple[str, str], ...] = ()

    def installed(self) -> bool:
        return all(importlib.util.find_spec(name) for name in self.needs)


OURS, PORTABLE, EXPECTED = "wgpuops", "portable", "expected"
PORTABLE_PEERS = ("ort", "ncnn", "tinygrad")
SEARCHING_PEER = "tinygrad"
PEERS = ("pytorch", *PORTABLE_PEERS)

CONTENDERS = {
    EXPECTED: Contender("float64", "expected", (), lambda row: True, cost=0.8, holds=0),
    OURS: Contender("wgpuops", "ours", (), lambda row: True, holds=1),
    PORTABLE: Contender(
        "wgpuops, portable",
        "ours",
        (),
        lambda row: row.op in NETWORKS and row.group == "headline",
        environment=(("WGPUOPS_PORTABLE", "1"),),
    ),
    "pytorch": Contender("PyTorch", "pytorch", ("torch",), lambda row: row.peers, holds=2),
    "ort": Contender(
        "ORT",
        "ort",
        ("onnx", "onnxruntime", "onnxruntime_ep_webgpu"),
        lambda row: row.peers,
        cost=1.5,
        # Without this it sees no GPU in a virtual machine.
        environment=(("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1"),),
    ),
    "ncnn": Contender("ncnn", "ncnn_vulkan", ("ncnn",), lambda row: row.peers and row.op != ONNX_FILE, cost=2),
    "tinygrad": Contender(
        "tinygrad",
        "tinygrad_opencl",
        ("onnx", "tinygrad"),
        # It takes half a minute to compile a model, so it gets only the headline's.
        lambda row: row.peers and (not row.is_model or row.group == "headline"),
        cost=2,
        environment=(("DEV", "CL"), ("PARALLEL", "0")),
    ),
}
