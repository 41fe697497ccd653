"""OpenCL kernels beside their translations, on the same device."""

import statistics
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl

import wgpuops as wo
from tools.benchmark.contenders.trial import WARM_UP_SECONDS, Unsupported, seconds_per_run, stream
from tools.benchmark.floors import heat
from tools.benchmark.results import ERROR_LIMITS
from tools.benchmark.row import Data, sample, values
from wgpuops.reference import max_error

cl: Any = pyopencl
SOURCE = Path(__file__).with_name("kernels.cl")
# Each SIMD group normalises a row of 128.
_IN_METAL = """kernel void centre(const device float4* x, device float4* y, uint i [[thread_position_in_grid]]) {
    float4 centred = x[i] - simd_sum(dot(x[i], float4(1))) / 128;
    y[i] = centred * rsqrt(simd_sum(dot(centred, centred)) / 128 + 1e-5f);
}"""
_BY_HAND = """@group(0) @binding(0) var<storage, read> x: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> y: array<vec4f>;
@compute @workgroup_size(256) fn centre(@builtin(global_invocation_id) id: vec3u) {
    let centred = x[id.x] - subgroupAdd(dot(x[id.x], vec4f(1))) / 128;
    y[id.x] = centred * inverseSqrt(subgroupAdd(dot(centred, centred)) / 128 + 1e-5);
}"""


def _launches(n: int) -> dict[str, tuple[int, tuple[int, ...], tuple[int, ...]]]:
    """Each kernel's `n`, grid and workgroup."""
    return {
        "axpy": (n, (n * n // 4,), (256,)),
        "gelu": (n, (n * n // 4,), (256,)),
        "blur": (n, (n, n), (16, 16)),
        "transpose": (n, (n, n), (16, 16)),
        "row_sums": (n, (256 * n,), (256,)),
        "tiled_matmul": (n // 4, (n // 4, n // 4), (16, 16)),
        "gravity": (n // 4, (32 * n,), (256,)),
    }


def _same_device(ours: Any) -> Any:
    for device in (device for platform in cl.get_platforms() for device in platform.get_devices()):
        if device.name.strip() == ours.name or (ours.kind == "software" and device.type & cl.device_type.CPU):
            return device
    raise Unsupported(f"no OpenCL driver offers {ours.name}")


def _subgroup_speed(x: Any, side: int) -> dict[str, float]:
    """A translation's speed over hand-written WGSL's, on a device whose subgroups are as wide as Metal's."""
    device = wo.current_device()
    if not (device.capabilities.fixed_subgroups and device.capabilities.subgroup_size == 32):
        return {}
    rows, seconds, results = wo.array(x), [], []
    for kernel in (wo.kernel(_BY_HAND), wo.translate(source=_IN_METAL, language="metal")["centre"]):
        results.append(wo.zeros(x.shape))
        run = stream(partial(kernel, rows, results[-1], grid=side * side // 4, workgroup=256), device.wait)
        run(1)
        heat(WARM_UP_SECONDS)
        seconds.append(seconds_per_run(run))
    if not np.allclose(results[0].numpy(), results[1].numpy(), atol=1e-5):
        raise RuntimeError("the translation of centre differs from the hand-written kernel")
    return {"subgroups": seconds[0] / seconds[1]}


def measure() -> dict[str, float]:
    """Each translation's speed over its original's, and their geometric mean."""
    device = wo.current_device()
    queue = cl.CommandQueue(cl.Context([_same_device(device)]))
    program = cl.Program(queue.context, SOURCE.read_text("utf-8")).build()
    start = time.perf_counter()
    translation = wo.translate(SOURCE)
    seconds = time.perf_counter() - start

    side = 256 if device.kind == "software" else 4096
    x, speeds = values(Data((side * side,), dtype="float32")), {}
    for name, (n, grid, workgroup) in _launches(side).items():
        expected, original = np.zeros_like(x), cl.Kernel(program, name)
        buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=host) for host in (x, expected)]
        original.set_args(*buffers, np.int32(n))
        theirs = stream(partial(cl.enqueue_nd_range_kernel, queue, original, grid, workgroup), queue.finish)
        y = wo.zeros(x.shape)
        ours = stream(partial(translation[name], wo.array(x), y, n, grid=grid, workgroup=workgroup), device.wait)
        theirs(1)
        ours(1)
        cl.enqueue_copy(queue, expected, buffers[1])
        written = np.flatnonzero(expected)
        if (error := max_error(y.numpy()[sample(written)], expected[sample(written)])) > ERROR_LIMITS["float32"]:
            raise RuntimeError(f"the translation of {name} is off by {error:.2g}")
        heat(WARM_UP_SECONDS)
        speeds[name] = seconds_per_run(theirs) / seconds_per_run(ours)
    return (
        speeds
        | {"speed": statistics.geometric_mean(speeds.values()), "seconds to translate": seconds}
        | _subgroup_speed(x, side)
    )
