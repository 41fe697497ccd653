"""The libraries that are timed. Each has a module, which only that library's own processes import.

A module has `describe()`, giving its version and device, and `variants(row, settings)`, giving a function that
prepares a Trial for each way of running the row that is worth trying. It may have `release()`, to give cached
memory back, and `held_bytes()`, if it knows what it holds on the GPU.
"""

import importlib.util
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tools.benchmark.row import NETWORKS, ONNX_FILE, Row

NODE_MODULES = Path(__file__).parents[3] / "node_modules"


class Contender(NamedTuple):
    title: str
    module: str
    # Python modules, and packages that are written "npm:NAME".
    needs: tuple[str, ...]
    takes: Callable[[Row], bool]
    # Roughly how long it takes to prepare a row, beside the others. Processes are shared out by this.
    cost: float = 1.0
    # The GPU memory that a prepared row keeps, as a multiple of its operands.
    holds: float = 4.0
    environment: tuple[tuple[str, str], ...] = ()

    def installed(self) -> bool:
        return all(map(_is_installed, self.needs))


def _is_installed(need: str) -> bool:
    if need.startswith("npm:"):
        return bool(shutil.which("node")) and (NODE_MODULES / need.removeprefix("npm:")).is_dir()
    return bool(importlib.util.find_spec(need))


OURS, PORTABLE, EXPECTED = "wgpuops", "portable", "expected"
PORTABLE_PEERS = ("ort", "ncnn", "tinygrad")
SEARCHING_PEER = "tinygrad"
PEERS = ("pytorch", *PORTABLE_PEERS)
# These two run on Chrome's WebGPU, and are compared with each other.
EXPORTED, WEB_PEER = "exported", "ort-web"
OPTIONAL = (*PEERS, PORTABLE, EXPORTED, WEB_PEER)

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
    EXPORTED: Contender("Exports", "exported", ("npm:webgpu",), lambda row: row.is_model),
    WEB_PEER: Contender(
        "onnxruntime-web", "ort_web", ("onnx", "npm:webgpu", "npm:onnxruntime-web"), lambda row: row.is_model, cost=2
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
