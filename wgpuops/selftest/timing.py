"""A few speeds of the current device, through compiled functions' public calls."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import wgpuops as wo

# Long enough for an idle GPU to raise its clock.
_SECONDS = 0.3
_CALLS_PER_WAIT = 8


class Timing(NamedTuple):
    name: str
    milliseconds: float
    rate: float
    unit: str


def time_all() -> Iterator[Timing]:
    side, images, elements = (256, 1, 1 << 20) if wo.current_device().kind == "software" else (2048, 8, 1 << 24)
    convolution = 2 * images * 64 * 64 * 9 * 56 * 56
    yield _timed(f"matmul {side}^3", wo.matmul, [(side, side)] * 2, 2 * side**3, "GFLOPS")
    yield _timed(f"conv 3x3, {images}x64x56x56", _convolver(), [(images, 64, 56, 56)], convolution, "GFLOPS")
    yield _timed(f"add, {elements >> 20}M elements", wo.add, [(elements,)] * 2, 12 * elements, "GB/s")
    yield _timed(f"softmax {elements // 4096}x4096", wo.softmax, [(elements // 4096, 4096)], 8 * elements, "GB/s")


def _convolver() -> Callable[[wo.Array], wo.Array]:
    weight = np.random.default_rng(0).standard_normal((64, 64, 3, 3), np.float32)
    return lambda x: wo.conv2d(x, weight, padding=1)


def _timed(name: str, function: Callable[..., Any], shapes: list[Any], amount: int, unit: str) -> Timing:
    rng, compiled, device = np.random.default_rng(1), wo.compile(function), wo.current_device()
    inputs = [wo.array(rng.standard_normal(shape, np.float32)) for shape in shapes]
    compiled(*inputs)
    device.wait()
    best, deadline = np.inf, time.perf_counter() + _SECONDS
    while (start := time.perf_counter()) < deadline or best == np.inf:
        for _ in range(_CALLS_PER_WAIT):
            compiled(*inputs)
        device.wait()
        best = min(best, (time.perf_counter() - start) / _CALLS_PER_WAIT)
    return Timing(name, 1e3 * best, amount / best / 1e9, unit)
