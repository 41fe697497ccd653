"""CUDA kernels beside their translations, on the same NVIDIA GPU."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import wgpuops as wo
from tools.benchmark.contenders.trial import WARM_UP_SECONDS, Unsupported, seconds_per_run, stream
from tools.benchmark.floors import heat
from tools.benchmark.results import ERROR_LIMITS
from tools.benchmark.row import sample
from wgpuops.reference import max_error

SOURCE = Path(__file__).with_name("kernels.cu")
# Arrays of this side squared keep a fast GPU busy for far longer than a launch takes.
SIDE = 8192
Run = Callable[[int], float]


class Launch(NamedTuple):
    kernel: str
    arguments: tuple[Any, ...]
    output: int
    """The position of the array that it writes."""
    grid: tuple[int, ...]
    workgroup: tuple[int, ...] = (256,)


def launches(side: int) -> list[Launch]:
    """`side` is a power of two from 64."""
    rng, n = np.random.default_rng(0), side * side
    x, y = rng.random(n, np.float32), np.zeros(n, np.float32)
    halves = (4 * x - 2).astype(np.float16)
    words = rng.integers(2**32, size=n, dtype=np.uint32)
    rows, bodies, strided = n // 128, 8 * side, (max(n // 256, 512),)
    starts = np.cumsum([0, *rng.integers(1, 128, rows)], dtype=np.int32)
    columns = (words[: starts[-1]] % rows).astype(np.int32)
    weights = rng.random((5, 5), np.float32)
    return [
        Launch("reduce<float, 256>", (x, y[: strided[0] // 256].copy(), n), 1, strided),
        Launch("scan", (x, y), 1, (n // 4,)),
        Launch("histogram", (words, np.zeros(256, np.uint32), n), 1, strided),
        Launch("matmul<16>", (x, x, y, side // 4), 2, (side // 4, side // 4), (16, 16)),
        Launch("stencil", (x, y, side, side, weights), 1, (side, side), (16, 16)),
        Launch("nbody", (x, y, bodies, wo.Local(256 * 16)), 1, (bodies,)),
        Launch("transpose", (x, y, side), 1, (side, side // 4), (32, 8)),
        Launch("softmax", (x, y, n // 1024, 1024), 1, (n // 32,)),
        Launch("sparse_product", (starts, columns, x, x, y[:rows].copy(), rows), 4, (32 * rows,)),
        Launch("gelu", (halves, np.zeros_like(halves), n // 2), 1, (n // 2,)),
    ]


def _original(module: Any, launch: Launch, translated: wo.Kernel) -> tuple[Run, Any]:
    """A function that times it, and the array that it writes."""
    import cupy

    given, shared_bytes = [], 0
    for argument, value in zip(translated.interface.arguments, launch.arguments, strict=True):
        if isinstance(value, wo.Local):
            shared_bytes = value.nbytes
        elif symbol := getattr(argument, "symbol", None):
            cupy.ndarray(value.shape, value.dtype, module.get_global(symbol)).set(value)
        else:
            given.append(cupy.asarray(value) if isinstance(value, np.ndarray) else np.int32(value))
    blocks = tuple(-(-threads // size) for threads, size in zip(launch.grid, launch.workgroup, strict=True))
    call = partial(module.get_function(launch.kernel), blocks, launch.workgroup, tuple(given), shared_mem=shared_bytes)
    return stream(call, cupy.cuda.runtime.deviceSynchronize), given[launch.output]


def checked_pairs(side: int = SIDE) -> Iterator[tuple[str, Run, Run]]:
    """Each kernel's name, and functions that time its original and its translation, which have given the same."""
    import cupy

    device, translation, cases = wo.current_device(), wo.translate(SOURCE), launches(side)
    if cupy.cuda.runtime.getDeviceProperties(0)["name"].decode() != device.name:
        raise Unsupported(f"CUDA's first device is not {device.name}")
    module = cupy.RawModule(code=SOURCE.read_text("utf-8"), name_expressions=[launch.kernel for launch in cases])
    for launch in cases:
        kernel = translation[launch.kernel]
        theirs, written = _original(module, launch, kernel)
        given = [wo.array(value) if isinstance(value, np.ndarray) else value for value in launch.arguments]
        ours = stream(partial(kernel, *given, grid=launch.grid, workgroup=launch.workgroup), device.wait)
        theirs(1)
        ours(1)
        expected = written.get()
        places = sample(np.flatnonzero(expected))
        error = max_error(np.asarray(given[launch.output])[places], expected[places])
        if not places.size or error > ERROR_LIMITS.get(expected.dtype.name, 0):
            raise RuntimeError(f"the translation of {launch.kernel} is off by {error:.2g}")
        yield launch.kernel, theirs, ours


def measure() -> dict[str, float]:
    """Each translation's speed over its original's, and their geometric mean."""
    speeds = {}
    for name, theirs, ours in checked_pairs():
        heat(WARM_UP_SECONDS)
        speeds[name] = seconds_per_run(theirs) / seconds_per_run(ours)
    return speeds | {"speed": statistics.geometric_mean(speeds.values())}
