"""Sums, means, products and extremes over any axes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from wgpuops.ops.arguments import axis_indices, flag, integer, integers
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, apply, operand
from wgpuops.ops.dtypes import FLOAT32, INT32, INT64, UINT64, DType, computed_in, summed_dtype
from wgpuops.ops.expression import RESULT, Expr, Result, Scalar, Sink, Term, averaged, cast
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute, dense_copy
from wgpuops.ops.lowering.reduce import Reduction, reduce
from wgpuops.ops.node import Op
from wgpuops.ops.view import View, dense

Axes = int | tuple[int, ...] | None

_OF_NOTHING = {"sum": 0, "prod": 1, "mean": math.nan}
_REDUCTIONS: dict[str, Reduction] = {"sum": "sum", "mean": "sum", "prod": "prod", "min": "min", "max": "max"}


def _reduced_axes(name: str, x: View, axis: Axes) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else axis_indices(name, integers(name, "axis", axis), x.shape)


def _check(name: str, x: View, axis: Axes, keepdims: bool) -> View:
    axes, dtype = _reduced_axes(name, x, axis), x.dtype
    if name not in _OF_NOTHING and any(x.shape[each] == 0 for each in axes):
        raise ValueError(f"{name}: cannot reduce the empty axes {axes} of shape {x.shape}")
    if name == "argmax" and math.prod(x.shape[each] for each in axes) >= 1 << 31:
        raise ValueError(f"argmax: axes {axes} of shape {x.shape} must hold fewer than 2**31 elements")
    if name == "mean":
        dtype = dtype if dtype.kind == "f" else FLOAT32
    elif name == "argmax":
        dtype = INT64
    elif name in _OF_NOTHING:
        dtype = summed_dtype(dtype)
    kept = x._replace(shape=tuple(1 if each in axes else size for each, size in enumerate(x.shape)))
    kept = kept if keepdims else kept.transpose([each for each in range(x.ndim) if each not in axes])
    return dense(kept.shape, dtype, kept.order)


def _lower(name: str, builder: Builder, sink: Sink, x: View, axis: Axes, keepdims: bool) -> None:
    axes = _reduced_axes(name, x, axis)
    if keepdims:
        sink = sink.rearrange(lambda view: view.transpose([each for each in range(x.ndim) if each not in axes]))
    count = math.prod(x.shape[each] for each in axes)
    summed_in = FLOAT32 if x.dtype.kind == "f" or name == "mean" else summed_dtype(x.dtype)
    if not count:
        compute(builder, sink, Scalar.of(_OF_NOTHING[name], summed_in))
    elif name == "argmax":
        if axis is None:
            # Positions count in C order, which a single axis has whatever its stride.
            x, axes = x.reshape((count,)) or dense_copy(builder, x)._replace(shape=(count,), strides=(1,)), (0,)
        positions = sink.after(cast(Result(INT32), INT64))
        reduce(builder, None, _rank(builder, x, axes), axes, "argmax", second_sink=positions)
    elif name in _OF_NOTHING:
        sink = sink.after(averaged(RESULT, count)) if name == "mean" else sink
        reduce(builder, sink, x if x.dtype.kind == "f" else cast(x, summed_in), axes, _REDUCTIONS[name])
    else:
        extreme(builder, sink, x, axes, _REDUCTIONS[name])


def extreme(builder: Builder, sink: Sink, x: View, axes: Sequence[int], how: Reduction) -> None:
    """The "min" or "max" of any dtype, from the core's, which compares only floats and signed integers."""
    if x.dtype.kind == "f":
        reduce(builder, sink, x, axes, how)
    elif x.dtype == UINT64:
        reduce(builder, sink.after(_top_bit_flipped(Result(INT64), UINT64)), _top_bit_flipped(x, INT64), axes, how)
    else:
        signed = computed_in(np.promote_types(x.dtype, np.uint8))
        reduce(builder, sink.after(cast(Result(signed), x.dtype)), cast(x, signed), axes, how)


def _top_bit_flipped(term: Term, dtype: DType) -> Term:
    return Expr("{0} ^ vec2(0u, 0x80000000u)", (term,), dtype)


def _rank(builder: Builder, x: View, axes: Sequence[int]) -> Term:
    """An int32 that is greatest where x is."""
    if x.dtype.kind == "f":
        return Expr("sort_key({0})", (x,), INT32)
    if x.dtype.itemsize < 8:
        return Expr("{0} ^ (-2147483647 - 1)", (x,), INT32) if x.dtype == np.uint32 else cast(x, INT32)
    greatest = builder.scratch([size for axis, size in enumerate(x.shape) if axis not in axes], x.dtype)
    extreme(builder, Sink.into(greatest), x, axes, "max")
    for axis in sorted(axes):
        greatest = greatest.insert(axis, x.shape[axis])
    return Expr("i32(all({0} == {1}))", (x, greatest), INT32)


_OPS = {name: Op(name, partial(_check, name), partial(_lower, name)) for name in (*_REDUCTIONS, "argmax")}


def _reduction(name: str, x: ArrayLike, axis: Any, keepdims: bool) -> Array:
    axes = None if axis is None else integers(name, "axis", axis)
    return apply(_OPS[name], operand(name, x), axis=axes, keepdims=flag(name, "keepdims", keepdims))


def sum(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """The sum over `axis`, or over everything. Integers give 64-bit integers."""
    return _reduction("sum", x, axis, keepdims)


def mean(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """The mean over `axis`, or over everything. Integers give float32."""
    return _reduction("mean", x, axis, keepdims)


def prod(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """The product over `axis`, or over everything. Integers give 64-bit integers."""
    return _reduction("prod", x, axis, keepdims)


def min(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """The smallest value over `axis`, or over everything; NaN if there is one."""
    return _reduction("min", x, axis, keepdims)


def max(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """The largest value over `axis`, or over everything; NaN if there is one."""
    return _reduction("max", x, axis, keepdims)


def argmax(x: ArrayLike, axis: int | None = None, keepdims: bool = False) -> Array:
    """The position of the first largest value, or of the first NaN, along `axis` or in the flattened array."""
    along = None if axis is None else integer("argmax", "axis", axis)
    return apply(_OPS["argmax"], operand("argmax", x), axis=along, keepdims=flag("argmax", "keepdims", keepdims))
