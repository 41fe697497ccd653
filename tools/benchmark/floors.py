"""The hardware's limits, and the cost of a dispatch, measured in plain wgpu-py with none of the library's kernels."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import wgpu

import wgpuops as wo
from tools.benchmark.contenders.trial import WARM_UP_SECONDS, seconds_per_run, stream

COPY_BYTES, THREADS, ROUNDS, CHAINS, UNROLL = 512 << 20, 256, 64, 16, 16

HEADER = f"""
@group(0) @binding(0) var<storage, read> source: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> result: array<vec4f>;
@compute @workgroup_size({THREADS})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u)
"""
INDEX = f"let i = id.y * groups.x * {THREADS} + id.x;"
COPY = f"{HEADER} {{ {INDEX} result[i] = source[i]; }}"
_SUMS = [f"sum{chain}" for chain in range(CHAINS // 4)]
ARITHMETIC = f"""{HEADER} {{
    {INDEX}
    let factor = source[0].x;
    let term = source[0].y;
    {"".join(f"var {name} = source[i + {offset}];" for offset, name in enumerate(_SUMS))}
    for (var round = 0; round < {ROUNDS}; round++) {{
        {"".join(f"{name} = fma({name}, vec4(factor), vec4(term));" for name in _SUMS) * UNROLL}
    }}
    result[i] = {" + ".join(_SUMS)};
}}"""


class PlainGpu:
    def __init__(self, device: Any, nbytes: int) -> None:
        self.device = device
        usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
        self.buffers = [device.create_buffer(size=nbytes, usage=usage) for _ in range(2)]
        piece = np.random.default_rng(0).random(min(nbytes, 16 << 20) // 4, np.float32)
        for offset in range(0, nbytes, piece.nbytes):
            device.queue.write_buffer(self.buffers[0], offset, piece)
            self.wait()

    def wait(self) -> None:
        self.device.queue.read_buffer(self.buffers[1], 0, 4)

    def launcher(self, source: str, groups: int) -> Callable[[int], None]:
        """A function that binds, encodes and submits some dispatches."""
        device = self.device
        pipeline = device.create_compute_pipeline(
            layout="auto", compute={"module": device.create_shader_module(code=source)}
        )
        layout = pipeline.get_bind_group_layout(0)
        entries = [{"binding": index, "resource": {"buffer": buffer}} for index, buffer in enumerate(self.buffers)]
        across = min(groups, 1024)

        def launch(count: int) -> None:
            encoder = device.create_command_encoder()
            work = encoder.begin_compute_pass()
            work.set_pipeline(pipeline)
            work.set_bind_group(0, device.create_bind_group(layout=layout, entries=entries))
            for _ in range(count):
                work.dispatch_workgroups(across, groups // across)
            work.end()
            device.queue.submit([encoder.finish()])

        return launch

    def seconds(self, source: str, groups: int, batch: int) -> float:
        run = stream(partial(self.launcher(source, groups), batch), self.wait)
        run(1)
        return seconds_per_run(run, 0.1) / batch


@cache
def _large() -> PlainGpu:
    device = wo.current_device().wgpu
    return PlainGpu(device, min(COPY_BYTES, 1 << device.limits["max-storage-buffer-binding-size"].bit_length() - 1))


def _arithmetic_groups() -> int:
    return 64 if wo.current_device().kind == "software" else 16384


@cache
def _heater() -> Callable[[int], float]:
    return stream(partial(_large().launcher(ARITHMETIC, _arithmetic_groups()), 1), _large().wait)


def heat(seconds: float) -> None:
    """An idle GPU drops to a fraction of its clock rate, and takes a third of a second of work to regain it."""
    if wo.current_device().kind != "software":
        while seconds > 0:
            seconds -= _heater()(4)


def measure_floors() -> dict[str, float]:
    gpu, groups, nbytes = _large(), _arithmetic_groups(), _large().buffers[0].size
    heat(WARM_UP_SECONDS)
    return {
        "bytes_per_second": 2 * nbytes / gpu.seconds(COPY, nbytes // 16 // THREADS, batch=4),
        "flops": 2 * groups * THREADS * ROUNDS * UNROLL * CHAINS / gpu.seconds(ARITHMETIC, groups, batch=4),
    }


def plain_dispatch_seconds() -> float:
    return PlainGpu(wo.current_device().wgpu, 16 * THREADS).seconds(COPY, 1, batch=1)
