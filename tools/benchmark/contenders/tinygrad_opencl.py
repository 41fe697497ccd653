"""tinygrad on OpenCL, its faster portable backend, under its JIT. A single op's time is its kernels' own."""

import ctypes
import os
import tempfile
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest import mock

from tinygrad import Context, Device, GlobalCounters, Tensor, TinyJit
from tinygrad.codegen.opt import search
from tinygrad.engine.realize import run_linear
from tinygrad.engine.worker import terminate_worker_pool
from tinygrad.nn.onnx import OnnxRunner
from tinygrad.runtime.autogen import opencl
from tinygrad.runtime.ops_cl import CLDevice

import wgpuops as wo
from tools.benchmark.contenders.onnx_graph import onnx_model
from tools.benchmark.contenders.trial import Settings, Trial, Unsupported, Variants, from_host
from tools.benchmark.listing import listing_of
from tools.benchmark.row import Row

BEAM_WIDTH, MOST_PLATFORMS = 2, 16


def _first_gpu() -> Any:
    platforms, count = (opencl.cl_platform_id * MOST_PLATFORMS)(), ctypes.c_uint32()
    opencl.clGetPlatformIDs(MOST_PLATFORMS, platforms, count)
    for platform in platforms[: count.value]:
        if not opencl.clGetDeviceIDs(
            platform, opencl.CL_DEVICE_TYPE_GPU, 1, found := (opencl.cl_device_id * 1)(), None
        ):
            return found
    return None


def describe() -> str:
    # By itself it looks only at OpenCL's first platform, which may be the CPU's.
    if gpu := _first_gpu():
        CLDevice.device_ids = gpu
    elif wo.current_device().kind != "software":
        raise Unsupported("OpenCL finds no GPU")
    return f"{version('tinygrad')} on {Device[Device.DEFAULT].device_name}"


def release() -> None:
    Device[Device.DEFAULT].allocator.free_cache()


def variants(row: Row, settings: Settings) -> Variants:
    found: Variants = {"untuned": partial(_trial, row, settings)}
    if row.is_searched and settings.search_seconds:
        found[f"BEAM={BEAM_WIDTH}"] = partial(_searched, row, settings)
    return found


def _searched(row: Row, settings: Settings) -> Trial:
    """The search has no time limit of its own. Offered no more moves, it stops at the best kernel so far."""
    deadline, moves = time.monotonic() + settings.search_seconds, search.get_kernel_actions

    def moves_in_time(*args: Any, **kwargs: Any) -> Any:
        return moves(*args, **kwargs) if time.monotonic() < deadline else {}

    try:
        with mock.patch.object(search, "get_kernel_actions", moves_in_time):
            return _trial(row, settings, beam=BEAM_WIDTH)
    finally:
        terminate_worker_pool()


def _trial(row: Row, settings: Settings, beam: int = 0) -> Trial:
    listing = listing_of(row)
    path = Path(tempfile.mkdtemp(dir=settings.scratch), "row.onnx")
    path.write_bytes(onnx_model(listing).SerializeToString())
    runner = OnnxRunner(path)
    if row.op == "cumsum":
        # To read an axis that is a bare constant, it would build a program for the host, which needs clang.
        axes = {name: value for name, value in runner.graph_values.items() if value is not None}
        runner.graph_values |= {name: value.reshape(1).clone(Device.DEFAULT) for name, value in axes.items()}
    Tensor.realize(*[value for value in runner.graph_values.values() if value is not None] or [Tensor([0])])

    @TinyJit
    def forward(*inputs: Any) -> Any:
        (result,) = runner({f"input{index}": x for index, x in enumerate(inputs)}).values()
        return result.contiguous().realize()

    resident = [] if row.is_model else [Tensor(x).realize() for x in listing.inputs]
    with Context(BEAM=beam, PARALLEL=max(1, (os.cpu_count() or 1) // 3) if beam else 0):
        if row.is_model:
            return from_host(lambda: forward(Tensor(listing.inputs[0])).numpy())
        forward(*resident)
        output = forward(*resident).numpy()

    def run(count: int) -> float:
        GlobalCounters.reset()
        for _ in range(count):
            run_linear(forward.captured.linear, input_uops=[x.uop.base for x in resident], jit=True, wait=True)
        return float(GlobalCounters.time_sum_s)

    # Kernel times come from the GPU's clock, so a few runs settle them.
    return Trial(run, output, stretch=0.01)
