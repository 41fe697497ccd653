"""Sums, means, products, extremes and counts over any axes."""

import builtins
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from numpy.typing import DTypeLike

from wgpuops.ops.arguments import axis_indices, flag, integer, integers
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import astype
from wgpuops.ops.dispatch import ArrayLike, apply, operand
from wgpuops.ops.dtypes import BOOL, INT32, INT64, DType, device_dtype, float_result, summed_dtype
from wgpuops.ops.expression import RESULT, Expr, Result, Scalar, Sink, Term, averaged, cast
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute, dense_copy
from wgpuops.ops.lowering.order import exact_key, from_exact_key, key_dtype, mirrored, order_key
from wgpuops.ops.lowering.reduce import Reduction, reduce
from wgpuops.ops.node import Op
from wgpuops.ops.view import View, dense
from wgpuops.ops.wrappers import axis_or_dim

Axes = int | tuple[int, ...] | None

_OF_NOTHING = {"sum": 0, "prod": 1, "mean": math.nan, "all": 1, "any": 0, "count_nonzero": 0}
_OF_NUMBERS: dict[str, Reduction] = {"sum": "sum", "mean": "sum", "prod": "prod"}
_OF_TRUTHS: dict[str, Reduction] = {"all": "min", "any": "max", "count_nonzero": "sum"}
_EXTREMES: dict[str, Reduction] = {"min": "min", "max": "max"}
_POSITIONS: dict[str, Reduction] = {"argmin": "min", "argmax": "max"}


def axes_given(op: str, axis: Any) -> tuple[int, ...] | None:
    return None if axis is None else integers(op, "axis", axis)


def reduced_axes(op: str, x: View, axis: Axes) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else axis_indices(op, integers(op, "axis", axis), x.shape)


def reduced_view(op: str, x: View, axis: Axes, keepdims: bool, dtype: DType) -> View:
    axes = reduced_axes(op, x, axis)
    kept = x._replace(shape=tuple(1 if each in axes else size for each, size in enumerate(x.shape)))
    kept = kept if keepdims else kept.transpose([each for each in range(x.ndim) if each not in axes])
    return dense(kept.shape, dtype, kept.order)


def without_kept_axes(sink: Sink, axes: Sequence[int], keepdims: bool) -> Sink:
    others = [each for each in range(sink.view.ndim) if each not in axes]
    return sink.rearrange(lambda view: view.transpose(others)) if keepdims else sink


def _result_dtype(name: str, dtype: DType) -> DType:
    if name in _OF_NUMBERS:
        return float_result(dtype) if name == "mean" else summed_dtype(dtype)
    return dtype if name in _EXTREMES else BOOL if name in ("all", "any") else INT64


def _check(name: str, x: View, axis: Axes, keepdims: bool) -> View:
    axes = reduced_axes(name, x, axis)
    if name not in _OF_NOTHING and builtins.any(x.shape[each] == 0 for each in axes):
        raise ValueError(f"{name}: cannot reduce the empty axes {axes} of shape {x.shape}")
    if name in _POSITIONS and math.prod(x.shape[each] for each in axes) >= 1 << 31:
        raise ValueError(f"{name}: axes {axes} of shape {x.shape} must hold fewer than 2**31 elements")
    return reduced_view(name, x, axis, keepdims, _result_dtype(name, x.dtype))


def _lower(name: str, builder: Builder, sink: Sink, x: View, axis: Axes, keepdims: bool) -> None:
    axes, dtype = reduced_axes(name, x, axis), _result_dtype(name, x.dtype)
    sink, count = without_kept_axes(sink, axes, keepdims), math.prod(x.shape[each] for each in axes)
    if not count:
        compute(builder, sink, Scalar.of(_OF_NOTHING[name], dtype))
    elif name in _POSITIONS:
        if axis is None:
            # Positions count in C order, which a single axis has whatever its stride.
            x, axes = x.reshape((count,)) or dense_copy(builder, x)._replace(shape=(count,), strides=(1,)), (0,)
        positions = sink.after(cast(Result(INT32), INT64))
        reduce(builder, None, _rank(builder, x, axes, _POSITIONS[name]), axes, "argmax", second_sink=positions)
    elif name in _OF_NUMBERS:
        sink = sink.after(averaged(RESULT, count)) if name == "mean" else sink
        reduce(builder, sink, x if x.dtype.kind == "f" else cast(x, dtype), axes, _OF_NUMBERS[name])
    elif name in _OF_TRUTHS:
        counted_in = INT32 if count < 1 << 31 else INT64
        truths = cast(cast(x, BOOL), counted_in)
        reduce(builder, sink.after(cast(Result(counted_in), dtype)), truths, axes, _OF_TRUTHS[name])
    else:
        extreme(builder, sink, x, axes, _EXTREMES[name])


def extreme(builder: Builder, sink: Sink, x: View, axes: Sequence[int], how: Reduction) -> None:
    """The "min" or "max" of any dtype, from the core's, which compares only floats and signed integers."""
    if x.dtype.kind == "f":
        reduce(builder, sink, x, axes, how)
    else:
        reduce(builder, sink.after(from_exact_key(Result(key_dtype(x.dtype)), x.dtype)), exact_key(x), axes, how)


def _rank(builder: Builder, x: View, axes: Sequence[int], how: Reduction) -> Term:
    """An int32 that is greatest where x has its "min" or its "max"."""
    if x.dtype.itemsize < 8:
        return order_key(x if how == "max" else mirrored(x))
    sought = builder.scratch([size for axis, size in enumerate(x.shape) if axis not in axes], x.dtype)
    extreme(builder, Sink.into(sought), x, axes, how)
    for axis in sorted(axes):
        sought = sought.insert(axis, x.shape[axis])
    return Expr("i32(all({0} == {1}))", (x, sought), INT32)


_OPS = {
    name: Op(name, partial(_check, name), partial(_lower, name))
    for name in (*_OF_NUMBERS, *_OF_TRUTHS, *_EXTREMES, *_POSITIONS)
}


def _reduction(name: str, x: ArrayLike, axis: Any, keepdims: bool) -> Array:
    axes = integer(name, "axis", axis) if name in _POSITIONS and axis is not None else axes_given(name, axis)
    return apply(_OPS[name], operand(name, x), axis=axes, keepdims=flag(name, "keepdims", keepdims))


def _in_dtype(name: str, x: ArrayLike, axis: Axes, keepdims: bool, dtype: DTypeLike | None) -> Array:
    if dtype is None:
        return _reduction(name, x, axis, keepdims)
    wanted = device_dtype(name, dtype)
    return astype(_reduction(name, astype(operand(name, x), wanted, copy=False), axis, keepdims), wanted, copy=False)


@axis_or_dim
def sum(x: ArrayLike, axis: Axes = None, keepdims: bool = False, *, dtype: DTypeLike | None = None) -> Array:
    """The sum over `axis`, or over everything. Integers give 64-bit integers, unless a `dtype` is given."""
    return _in_dtype("sum", x, axis, keepdims, dtype)


@axis_or_dim
def mean(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """The mean over `axis`, or over everything. Integers give float32."""
    return _reduction("mean", x, axis, keepdims)


@axis_or_dim
def prod(x: ArrayLike, axis: Axes = None, keepdims: bool = False, *, dtype: DTypeLike | None = None) -> Array:
    """The product over `axis`, or over everything. Integers give 64-bit integers, unless a `dtype` is given."""
    return _in_dtype("prod", x, axis, keepdims, dtype)


@axis_or_dim
def min(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """The smallest value over `axis`, or over everything; NaN if there is one."""
    return _reduction("min", x, axis, keepdims)


@axis_or_dim
def max(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """The largest value over `axis`, or over everything; NaN if there is one."""
    return _reduction("max", x, axis, keepdims)


@axis_or_dim
def argmin(x: ArrayLike, axis: int | None = None, keepdims: bool = False) -> Array:
    """The position of the first smallest value, or of the first NaN, along `axis` or in the flattened array."""
    return _reduction("argmin", x, axis, keepdims)


@axis_or_dim
def argmax(x: ArrayLike, axis: int | None = None, keepdims: bool = False) -> Array:
    """The position of the first largest value, or of the first NaN, along `axis` or in the flattened array."""
    return _reduction("argmax", x, axis, keepdims)


@axis_or_dim
def all(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """Whether every element over `axis`, or of the array, is nonzero."""
    return _reduction("all", x, axis, keepdims)


@axis_or_dim
def any(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """Whether some element over `axis`, or of the array, is nonzero."""
    return _reduction("any", x, axis, keepdims)


@axis_or_dim
def count_nonzero(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """How many elements over `axis`, or of the array, are nonzero."""
    return _reduction("count_nonzero", x, axis, keepdims)
