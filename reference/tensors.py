"""Reductions, products of matrices, and ops that only move elements."""

import functools
from typing import Any

import numpy as np

from wgpuops.reference.registry import Tensor, definition, register, step


def _reduce(
    name: str, x: Tensor, axis: int | tuple[int, ...] | None = None, keepdims: bool = False, **others: Any
) -> Any:
    return getattr(np, name)(x, axis=axis, keepdims=keepdims, **others)


for _name in ("sum", "min", "max", "prod", "argmax", "argmin", "all", "any", "count_nonzero"):
    register(_name, functools.partial(_reduce, _name))
_AS_IN_NUMPY = """matmul reshape transpose broadcast_to concatenate take copy cumsum cumprod allclose diff dot
    stack tile roll tril triu vecdot tensordot take_along_axis"""
for _name in _AS_IN_NUMPY.split():
    register(_name, getattr(np, _name))


@definition
def mean(x: Tensor, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Any:
    total = np.sum(x, axis, np.float64, keepdims=keepdims)
    return total / (x.size // max(np.size(total), 1))


@definition
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    return input @ weight.T + (0 if bias is None else bias)


@definition
def einsum(equation: str, *operands: Tensor) -> Any:
    return np.einsum(equation, *operands, optimize=all(each.dtype.kind == "f" and each.size for each in operands))


@definition
def var(
    x: Tensor, axis: Any = None, keepdims: bool = False, *, correction: float = 0, ddof: float | None = None
) -> Any:
    squares = np.sum(np.square(x - mean(x, axis, True)), axis, keepdims=keepdims)
    count = x.size // max(np.size(squares), 1)
    freedom = count - (correction if ddof is None else ddof)
    return squares / (freedom if count and freedom > 0 else np.nan)


@definition
def std(
    x: Tensor, axis: Any = None, keepdims: bool = False, *, correction: float = 0, ddof: float | None = None
) -> Any:
    return np.sqrt(var(x, axis, keepdims, correction=correction, ddof=ddof))


def _cumulative(
    ufunc: np.ufunc, x: Tensor, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    result = ufunc.accumulate(np.atleast_1d(x), axis or 0, dtype)
    return np.insert(result, 0, ufunc.identity, axis or 0) if include_initial else result


register("cumulative_sum", functools.partial(_cumulative, np.add))
register("cumulative_prod", functools.partial(_cumulative, np.multiply))


@definition
def repeat(x: Tensor, repeats: Any, axis: int | None = None, *, size: int | None = None) -> Any:
    sources = np.repeat(np.arange(x.size if axis is None else x.shape[axis]), repeats)
    return x.take(sources if size is None else np.append(sources, [-1] * size)[:size], axis)


@definition
def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Any:
    return weight[input]


@definition
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Any:
    *batch, channels, height, width = input.shape
    side = upscale_factor
    result = np.empty((*batch, channels // side**2, height * side, width * side), input.dtype)
    for row, column in np.ndindex(side, side):
        result[..., row::side, column::side] = input[..., row * side + column :: side**2, :, :]
    return result


@definition
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Any:
    *batch, channels, height, width = input.shape
    side = downscale_factor
    result = np.empty((*batch, channels * side**2, height // side, width // side), input.dtype)
    for row, column in np.ndindex(side, side):
        result[..., row * side + column :: side**2, :, :] = input[..., row::side, column::side]
    return result


@step
def take_aligned(x: Tensor, indices: Tensor, axis: int, fault: object) -> Any:
    return np.take_along_axis(x, indices, axis)


# These two only check their input.
@step
def required(x: Tensor, holds: Tensor, value: Tensor, fault: object, limit: int) -> Any:
    return x


@step
def below(x: Tensor, fault: object, limit: int) -> Any:
    return x
