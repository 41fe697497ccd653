"""Pooling over sliding windows, over equal parts of an image, and over boxes."""

import functools
from typing import Any

import numpy as np

from wgpuops.reference.registry import Tensor, definition
from wgpuops.reference.windows import Padding, Pair, padded, pair, sides, span, taps


def _overhang(x: Tensor, reach: Tensor, stride: Pair, padding: Padding, ceil_mode: bool) -> Any:
    """The cells past the padding that `ceil_mode`'s last window covers. That window may not start in the padding."""
    size, (before, after), step = np.array(x.shape[-2:]), sides(padding).T, pair(stride)
    last_start = -((reach - size - before - after) // step) * step
    needed = ceil_mode & (last_start < size + before)
    return np.outer(needed * (last_start + reach - size - before - after), (0, 1))


@definition
def max_pool2d(
    input: Tensor,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Padding = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
) -> Any:
    stride = stride or kernel_size
    margin = sides(padding) + _overhang(input, span(kernel_size, dilation), stride, padding, ceil_mode)
    image = padded(input, margin, -np.inf if input.dtype.kind == "f" else np.iinfo(input.dtype).min)
    return functools.reduce(np.maximum, (view for _, _, view in taps(image, kernel_size, stride, dilation)))


@definition
def avg_pool2d(
    input: Tensor,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    step = stride or kernel_size
    overhang = _overhang(input, pair(kernel_size), step, padding, ceil_mode)

    def window_sums(x: Tensor, pad_value: float) -> Any:
        image = padded(padded(x, sides(padding), pad_value), overhang)
        return sum(view for _, _, view in taps(image, kernel_size, step, 1))

    return window_sums(input, 0) / (divisor_override or window_sums(np.ones(input.shape[-2:]), count_include_pad))


def _bins(first: int, last: int, count: int) -> list[slice]:
    """The cells that each of `count` equal parts of first..last touches.

    The edges are exact. torchvision works them out in float32, which now and then takes in one cell more.
    """
    size = max(last - first + 1, 1)
    return [slice(max(first + i * size // count, 0), max(first - (-(i + 1) * size // count), 0)) for i in range(count)]


@definition
def adaptive_avg_pool2d(input: Tensor, output_size: int | tuple[int | None, int | None]) -> Any:
    for axis, wanted in zip((-2, -1), pair(output_size), strict=True):
        size = input.shape[axis]
        parts = [range(size)[part] for part in _bins(0, size - 1, size if wanted is None else wanted)]
        means = [input.take(part, axis).mean(axis) for part in parts]
        input = np.stack(means, axis) if means else input.take([], axis)
    return input


@definition
def roi_pool(input: Tensor, boxes: Tensor, output_size: Pair, spatial_scale: float = 1.0) -> Any:
    rows, columns = pair(output_size)
    result = np.zeros((len(boxes), input.shape[1], rows, columns))
    for box, pooled in zip(boxes, result, strict=True):
        corners = (box[1:].astype(np.float32) * np.float32(spatial_scale)).astype(np.float64)
        left, top, right, bottom = np.trunc(corners + np.copysign(0.5, corners)).astype(int)
        for i, ys in enumerate(_bins(top, bottom, rows)):
            for j, xs in enumerate(_bins(left, right, columns)):
                cells = input[int(box[0]), :, ys, xs]
                pooled[:, i, j] = cells.max((1, 2)) if cells.size else 0
    return result
