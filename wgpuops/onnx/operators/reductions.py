"""The Reduce family, global pools, ArgMax and running sums."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.elementwise import divide
from wgpuops.onnx.operators.registry import Static, Value, along, integers, laid_along, operator, precise
from wgpuops.ops import Array
from wgpuops.ops.arguments import axis_index
from wgpuops.ops.dtypes import summed_dtype

Axes = tuple[int, ...]


def _extreme(name: str, xp: Any, x: Any, axes: Axes) -> Any:
    if all(x.shape[axis] for axis in axes):
        return getattr(xp, name)(x, axes, keepdims=True)
    if x.dtype.kind in "fb":
        least, greatest = (-np.inf, np.inf) if x.dtype.kind == "f" else (False, True)
    else:
        least, greatest = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return xp.full(shape, least if name == "max" else greatest, x.dtype)


def _sum(xp: Any, x: Any, axes: Axes) -> Any:
    return xp.sum(x, axes, keepdims=True)


def _mean(xp: Any, x: Any, axes: Axes) -> Any:
    if x.dtype.kind == "f":
        return xp.mean(x, axes, keepdims=True)
    total = _sum(xp, x, axes)
    return divide(xp, total, np.array(math.prod(x.shape[axis] for axis in axes), total.dtype))


def _sum_of_squares(xp: Any, x: Any, axes: Axes) -> Any:
    return _sum(xp, xp.square(precise(x) if x.dtype.kind == "f" else x.astype(summed_dtype(x.dtype))), axes)


def _length(xp: Any, x: Any, axes: Axes) -> Any:
    total = _sum_of_squares(xp, x, axes)
    root = xp.sqrt(precise(total))
    if x.dtype.kind == "f":
        return root
    # One of Newton's steps takes float32's root to the whole one, or to one more.
    root = xp.maximum(root.astype(total.dtype), 1)
    root = (root + total // root) // 2
    return root - (root * root > total)


def _log_sum_exp(xp: Any, x: Any, axes: Axes) -> Any:
    top = _extreme("max", xp, precise(x), axes)
    top = xp.where(abs(top) < np.inf, top, 0)
    return xp.log(_sum(xp, xp.exp(x - top), axes)) + top


# Each keeps the reduced axes, with size 1.
_REDUCTIONS: dict[str, Callable[[Any, Any, Axes], Any]] = {
    "ReduceL1": lambda xp, x, axes: _sum(xp, abs(x), axes),
    "ReduceL2": _length,
    "ReduceLogSum": lambda xp, x, axes: xp.log(_sum(xp, precise(x), axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": functools.partial(_extreme, "max"),
    "ReduceMean": _mean,
    "ReduceMin": functools.partial(_extreme, "min"),
    "ReduceProd": lambda xp, x, axes: xp.prod(x, axes, keepdims=True),
    "ReduceSum": _sum,
    "ReduceSumSquare": _sum_of_squares,
}


def reduced_axes(x: Any, axes: Any, noop_with_empty_axes: int = 0) -> Axes:
    if axes is None or not np.size(axes):
        return () if noop_with_empty_axes else tuple(range(x.ndim))
    return tuple(sorted({axis_index("axes", axis, x.shape) for axis in integers(axes)}))


def _reduce(name: str, xp: Any, x: Value, axes: Static = None, *, keepdims: int, noop_with_empty_axes: int = 0) -> Any:
    axes = reduced_axes(x, axes, noop_with_empty_axes)
    result = _REDUCTIONS[name](xp, x, axes)
    return result if keepdims else xp.reshape(result, [size for axis, size in enumerate(x.shape) if axis not in axes])


for _name in _REDUCTIONS:
    operator(_name)(functools.partial(_reduce, _name))


@operator("GlobalAveragePool")
def global_average_pool(x: Array) -> Array:
    return ops.mean(x, tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Array) -> Array:
    return ops.max(x, tuple(range(2, x.ndim)), keepdims=True)


def p_norm(x: Array, axes: Axes, p: int) -> Array:
    x = precise(x)
    if p == 2:
        return ops.sqrt(ops.sum(ops.square(x), axes, keepdims=True))
    return ops.sum(abs(x) ** p, axes, keepdims=True) ** (1 / p)


@operator("GlobalLpPool")
def global_lp_pool(x: Array, *, p: int) -> Array:
    return p_norm(x, tuple(range(2, x.ndim)), p)


def _position(name: str, xp: Any, x: Value, *, axis: int, keepdims: int, select_last_index: int = 0) -> Any:
    axis = axis_index("axis", axis, x.shape)
    found = getattr(xp, name)(
        x[along(axis, slice(None, None, -1))] if select_last_index else x, axis, keepdims=bool(keepdims)
    )
    return x.shape[axis] - 1 - found if select_last_index else found


for _name in ("ArgMax", "ArgMin"):
    operator(_name)(functools.partial(_position, _name.lower()))


def over_rows(x: Array, axis: int, opset: int, function: Callable[[Array, int], Array]) -> Array:
    """Before opset 13, Softmax and its kin take all the axes from `axis` on as one row."""
    axis = axis_index("axis", axis, x.shape)
    if opset >= 13 or math.prod(x.shape[axis + 1 :]) == 1:
        return function(x, axis)
    return function(x.reshape((*x.shape[:axis], math.prod(x.shape[axis:]))), axis).reshape(x.shape)


@operator("Hardmax")
def hardmax(x: Array, *, axis: int, opset: int) -> Array:
    def mark(rows: Array, axis: int) -> Array:
        positions = np.arange(rows.shape[axis]).reshape(laid_along(axis, rows.ndim))
        return ops.equal(ops.argmax(rows, axis, keepdims=True), positions)

    return over_rows(x, axis, opset, mark)


def _running(name: str, xp: Any, x: Value, axis: Static, *, exclusive: int, reverse: int) -> Any:
    axis = axis_index("axis", axis.item(), x.shape)
    direction = along(axis, slice(None, None, -1 if reverse else 1))
    x = x[direction]
    if exclusive and x.size:
        first = xp.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), int(name == "cumprod"), x.dtype)
        x = xp.concatenate([first, x[along(axis, slice(-1))]], axis)
    return getattr(xp, name)(x, axis)[direction]


for _name in ("CumProd", "CumSum"):
    operator(_name)(functools.partial(_running, _name.lower()))
