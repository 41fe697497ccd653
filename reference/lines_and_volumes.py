"""Convolution and pooling over any number of spatial axes, one tap at a time."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from wgpuops.reference.registry import Tensor, register


def _each(rank: int, *values: Any) -> list[Tensor]:
    return [np.broadcast_to(value, rank) for value in values]


def _sides(rank: int, padding: Any) -> Tensor:
    return np.array([np.broadcast_to(each, 2) for each in (padding if np.ndim(padding) else [padding])] * rank)[:rank]


def _padded(x: Tensor, sides: Tensor, value: float = 0) -> Any:
    return np.pad(x, [(0, 0)] * (x.ndim - len(sides)) + sides.tolist(), constant_values=value)


def _taps(x: Any, kernel: Any, stride: Tensor, dilation: Tensor) -> Iterator[tuple[tuple[int, ...], Tensor]]:
    room = np.array(x.shape[-len(stride) :]) - (np.array(kernel) - 1) * dilation
    for tap in np.ndindex(*kernel):
        yield tap, x[(..., *map(slice, tap * dilation, tap * dilation + room, stride))]


def _mixed(x: Tensor, matrices: Tensor, rank: int) -> Any:
    batch, sizes, (groups, outputs, inputs) = x.shape[: -rank - 1], x.shape[-rank:], matrices.shape
    return (matrices @ x.reshape(*batch, groups, inputs, int(np.prod(sizes)))).reshape(*batch, groups * outputs, *sizes)


def _biased(x: Any, bias: Tensor | None, rank: int) -> Any:
    return x if bias is None else x + bias.reshape(-1, *[1] * rank)


def _conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    algorithm: str = "auto",
) -> Any:
    rank, kernel = weight.ndim - 2, weight.shape[2:]
    stride, dilation = _each(rank, stride, dilation)
    if isinstance(padding, str):
        total = (np.array(kernel) - 1) * dilation * (padding == "same")
        padding = np.stack([total // 2, total - total // 2], 1)
    grouped: Any = weight.reshape(groups, -1, *weight.shape[1:])
    met = _taps(_padded(input, _sides(rank, padding)), kernel, stride, dilation)
    return _biased(sum(_mixed(view, grouped[(..., *tap)], rank) for tap, view in met), bias, rank)


def _conv_transpose(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Any:
    rank, kernel = weight.ndim - 2, weight.shape[2:]
    stride, dilation, extra = _each(rank, stride, dilation, output_padding)
    size = (np.array(input.shape[-rank:]) - 1) * stride + (np.array(kernel) - 1) * dilation + 1
    full = np.zeros((*input.shape[: -rank - 1], weight.shape[1] * groups, *size))
    grouped: Any = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    for tap, view in _taps(full, kernel, stride, dilation):
        view += _mixed(input, grouped[(..., *tap)], rank)
    before, after = _sides(rank, padding).T
    kept = (..., *map(slice, before, size + extra - after))
    return _biased(_padded(full, np.outer(extra, (0, 1)))[kept], bias, rank)


def _windows(
    x: Tensor,
    rank: int,
    kernel: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool,
    values: tuple[Any, Any],
) -> list[Tensor]:
    """What each tap meets. `values` fill the padding, and the cells past it that `ceil_mode`'s last window covers."""
    kernel, stride, dilation = _each(rank, kernel, stride or kernel, dilation)
    size, sides, reach = np.array(x.shape[-rank:]), _sides(rank, padding), (kernel - 1) * dilation + 1
    last_start = -((reach - size - sides.sum(1)) // stride) * stride
    overhang = (ceil_mode & (last_start < size + sides[:, 0])) * (last_start + reach - size - sides.sum(1))
    whole = _padded(_padded(x, sides, values[0]), np.outer(overhang, (0, 1)), values[1])
    return [view for _, view in _taps(whole, kernel, stride, dilation)]


def _max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    least = -np.inf if input.dtype.kind == "f" else np.iinfo(input.dtype).min
    return functools.reduce(
        np.maximum, _windows(input, rank, kernel_size, stride, padding, dilation, ceil_mode, (least, least))
    )


def _avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    geometry = (rank, kernel_size, stride, padding, 1, ceil_mode)
    counts = sum(_windows(np.ones(input.shape[-rank:]), *geometry, (count_include_pad, 0)))
    return sum(_windows(input, *geometry, (0, 0))) / (divisor_override or counts)


def _adaptive_avg_pool(rank: int, input: Tensor, output_size: Any) -> Any:
    for axis, wanted in enumerate(np.broadcast_to(output_size, rank), -rank):
        size = input.shape[axis]
        count = size if wanted is None else wanted
        parts = [range(part * size // count, -(-(part + 1) * size // count)) for part in range(count)]
        input = np.stack([input.take(part, axis).mean(axis) for part in parts], axis) if parts else input.take([], axis)
    return input


for _rank in (1, 3):
    register(f"conv{_rank}d", _conv)
    register(f"conv_transpose{_rank}d", _conv_transpose)
    register(f"max_pool{_rank}d", functools.partial(_max_pool, _rank))
    register(f"avg_pool{_rank}d", functools.partial(_avg_pool, _rank))
    register(f"adaptive_avg_pool{_rank}d", functools.partial(_adaptive_avg_pool, _rank))
