"""Sums, means, products and extremes over any axes."""

import math
from functools import partial
from typing import Any

from wgpuops.ops.arguments import axis_indices, flag, integer, integers
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, apply, operand
from wgpuops.ops.dtypes import BOOL, FLOAT32, INT32, promote
from wgpuops.ops.expression import RESULT, Expr, Result, Scalar, Sink, averaged, cast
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
    axes, dtype = _reduced_axes(name, x, axis), promote(name, x.dtype)
    if name not in _OF_NOTHING and any(x.shape[each] == 0 for each in axes):
        raise ValueError(f"{name}: cannot reduce the empty axes {axes} of shape {x.shape}")
    if name == "argmax" and math.prod(x.shape[each] for each in axes) >= 1 << 31:
        raise ValueError(f"argmax: positions along axes {axes} of shape {x.shape} do not fit in int32")
    if name == "mean" and dtype.kind != "f":
        dtype = FLOAT32
    elif name == "argmax" or (dtype == BOOL and name in _OF_NOTHING):
        dtype = INT32
    kept = x._replace(shape=tuple(1 if each in axes else size for each, size in enumerate(x.shape)))
    kept = kept if keepdims else kept.transpose([each for each in range(x.ndim) if each not in axes])
    return dense(kept.shape, dtype, kept.order)


def _lower(name: str, builder: Builder, sink: Sink, x: View, axis: Axes, keepdims: bool) -> None:
    axes = _reduced_axes(name, x, axis)
    if keepdims:
        sink = sink.rearrange(lambda view: view.transpose([each for each in range(x.ndim) if each not in axes]))
    count = math.prod(x.shape[each] for each in axes)
    summed_in = FLOAT32 if x.dtype.kind == "f" or name == "mean" else INT32
    if not count:
        compute(builder, sink, Scalar.of(_OF_NOTHING[name], summed_in))
    elif name == "argmax":
        if axis is None:
            # Positions count in C order, which a single axis has whatever its stride.
            x, axes = x.reshape((count,)) or dense_copy(builder, x)._replace(shape=(count,), strides=(1,)), (0,)
        key = Expr("sort_key({0})", (x,), INT32) if x.dtype.kind == "f" else cast(x, INT32)
        reduce(builder, None, key, axes, "argmax", second_sink=sink)
    else:
        if name == "mean":
            sink = sink.after(averaged(RESULT, count))
        elif x.dtype == BOOL and name in ("min", "max"):
            sink = sink.after(cast(Result(INT32), BOOL))
        reduce(builder, sink, x if x.dtype.kind == "f" else cast(x, summed_in), axes, _REDUCTIONS[name])


_OPS = {name: Op(name, partial(_check, name), partial(_lower, name)) for name in (*_REDUCTIONS, "argmax")}


def _reduction(name: str, x: ArrayLike, axis: Any, keepdims: bool) -> Array:
    axes = None if axis is None else integers(name, "axis", axis)
    return apply(_OPS[name], operand(name, x), axis=axes, keepdims=flag(name, "keepdims", keepdims))


def sum(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """The sum over `axis`, or over everything. Integer sums wrap."""
    return _reduction("sum", x, axis, keepdims)


def mean(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """The mean over `axis`, or over everything. Integers give float32."""
    return _reduction("mean", x, axis, keepdims)


def prod(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """The product over `axis`, or over everything. Integer products wrap."""
    return _reduction("prod", x, axis, keepdims)


def min(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """The smallest value over `axis`, or over everything; NaN if there is one."""
    return _reduction("min", x, axis, keepdims)


def max(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Array:
    """The largest value over `axis`, or over everything; NaN if there is one."""
    return _reduction("max", x, axis, keepdims)


def argmax(x: ArrayLike, axis: int | None = None, keepdims: bool = False) -> Array:
    """The int32 position of the first largest value, or of the first NaN, along `axis` or in the flattened array."""
    along = None if axis is None else integer("argmax", "axis", axis)
    return apply(_OPS["argmax"], operand("argmax", x), axis=along, keepdims=flag("argmax", "keepdims", keepdims))
