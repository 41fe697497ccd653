"""Evenly spaced numbers, and the matrices that comparing them gives."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wgpuops.ops.arguments import checked_shape, flag, integer, real
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import array, as_array, placed_on
from wgpuops.ops.dispatch import MAX_ARRAY_BYTES, ArrayLike, apply
from wgpuops.ops.dtypes import FLOAT32, INT64, UINT32, DType, device_dtype
from wgpuops.ops.expression import Expr, Scalar, Sink, Term, cast, plus, times
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.count import POSITION, count
from wgpuops.ops.lowering.elementwise import elementwise_op
from wgpuops.ops.node import Op
from wgpuops.ops.pointwise_rules import result_view, spread
from wgpuops.ops.view import Shape, View, dense
from wgpuops.ops.wrappers import composed
from wgpuops.runtime import Device
from wgpuops.sizes import Real, ceil_div

_ENDLESS = (1 << 32) - 1
# No matrix has a diagonal this far out.
_FAR = 1 << 39


def _check(*numbers: Scalar, length: int, dtype: DType) -> View:
    return dense((length,), dtype)


def _lower_integers(builder: Builder, sink: Sink, start: Scalar, step: Scalar, length: int, dtype: DType) -> None:
    count(builder, sink, cast(plus(times(cast(POSITION, INT64), step), start), dtype))


def _lower_reals(builder: Builder, sink: Sink, *numbers: Scalar, length: int, dtype: DType) -> None:
    term = Expr("evenly_spaced({0}, {1}, {2}, u32({3}), u32({4}))", (*numbers, POSITION), FLOAT32)
    count(builder, sink, cast(term, dtype))


INTEGER_RANGE = Op("integer_range", _check, _lower_integers)
REAL_RANGE = Op("real_range", _check, _lower_reals)


def _reals(first: float, last: float, step: float, steps: int, length: int, dtype: DType) -> Array:
    """The first `length` of the numbers that lead from `first` to `last` in that many `steps`."""
    return apply(REAL_RANGE, *map(Scalar.of, (first, last, step)), Scalar.of(steps, UINT32), length=length, dtype=dtype)


def _number(name: str, value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray | Array) and not value.ndim:
        value = value.item()
    if hasattr(value, "__index__") and not getattr(value, "ndim", 0):
        return value
    if not math.isfinite(number := real("arange", name, value)):
        raise ValueError(f"arange: {name} must be finite, got {value}")
    return number


@composed
def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
) -> Array:
    """The numbers from `start` up to, but without, `stop`. Integers give int64, and any float gives float32."""
    bounds = (0, start) if stop is None else (start, stop)
    first, end, stride = numbers = list(map(_number, ("start", "stop", "step"), (*bounds, step)))
    is_whole = not any(isinstance(each, float | Real) for each in numbers)
    kind = device_dtype("arange", (INT64 if is_whole else FLOAT32) if dtype is None else dtype)
    if not stride or not (is_whole or math.isfinite((end - first) / stride)):
        raise ValueError(f"arange: cannot count from {first} to {end} in steps of {stride}")
    steps = ceil_div(end - first, stride) if is_whole else math.ceil((end - first) / stride)
    (length,) = checked_shape("arange", max(steps, 0))
    with placed_on(device):
        if kind.kind == "f":
            # Counting only from the start keeps whole numbers exact, but it cannot cross all of float32's range.
            steps = length - 1 if abs(end - first) > 1e38 else _ENDLESS
            return _reals(first, first + (length - 1) * stride, stride, steps, length, kind)
        if kind.kind == "b" or (not is_whole and (first % 1 or stride % 1)):
            raise TypeError(f"arange: {kind} cannot count from {first} in steps of {stride}")
        first, stride = (first, stride) if is_whole else (int(first), int(stride))
        for value in (first, first + (length - 1) * stride):
            if not np.iinfo(kind).min <= value <= np.iinfo(kind).max and length:
                raise ValueError(f"arange: the integer {value} does not fit in {kind}")
        return apply(INTEGER_RANGE, Scalar.of(first, INT64), Scalar.of(stride, INT64), length=length, dtype=kind)


@composed
def linspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: Device | str | None = None,
) -> Array:
    """`num` evenly spaced numbers from `start` to `stop`, which is the last of them unless `endpoint` is False."""
    op = "linspace"
    first, end, length = real(op, "start", start), real(op, "stop", stop), integer(op, "num", num, 0)
    kind, is_closed = device_dtype(op, FLOAT32 if dtype is None else dtype), flag(op, "endpoint", endpoint)
    if kind.kind != "f":
        if length * INT64.itemsize > MAX_ARRAY_BYTES:
            raise ValueError(f"{op}: {length:,} integers need more than the limit of {MAX_ARRAY_BYTES:,} bytes")
        # Which side of a whole number each falls on takes float64 to say.
        return array(np.floor(np.linspace(first, end, length, is_closed)), kind, device)
    steps = max(length - is_closed, 1)
    with placed_on(device):
        return _reals(first, end, (end - first) / steps, steps, length, kind)


def _check_band(x: View | Scalar, diagonal: View, column: View, side: str) -> View:
    return result_view("band", x.dtype, x, diagonal, column)


def _band(shape: Shape, x: View | Scalar, diagonal: View, column: View, side: str) -> Term:
    terms = (spread(x, shape, x.dtype), Scalar.of(0, x.dtype), diagonal.broadcast_to(shape), column.broadcast_to(shape))
    is_kept = {"on": "all({2} == {3})", "below": "!long_less({2}, {3})", "above": "!long_less({3}, {2})"}[side]
    return Expr(f"select({{1}}, {{0}}, {is_kept})", terms, x.dtype)


BAND = elementwise_op("band", _check_band, _band)


def _kept(op: str, x: Array | Scalar, rows: int, columns: int, k: int, side: str) -> Array:
    """x on diagonal `k` and, unless `side` is "on", all "below" or "above" it; zeros elsewhere."""
    shift = integer(op, "k", min(max(k, -_FAR), _FAR) if type(k) is int else k)
    return apply(BAND, x, arange(shift, shift + rows).reshape(rows, 1), arange(columns), side=side)


@composed
def eye(
    n_rows: int,
    n_cols: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
) -> Array:
    """Ones on the diagonal that lies `k` above the main one, and zeros elsewhere."""
    rows, columns = checked_shape("eye", (n_rows, n_rows if n_cols is None else n_cols))
    one = Scalar.of(1, device_dtype("eye", FLOAT32 if dtype is None else dtype))
    with placed_on(device):
        return _kept("eye", one, rows, columns, k, "on")


def _triangle(op: str, x: ArrayLike, k: int) -> Array:
    matrices = as_array(op, x)
    if matrices.ndim < 2:
        raise ValueError(f"{op}: expected at least two axes, got shape {matrices.shape}")
    return _kept(op, matrices, matrices.shape[-2], matrices.shape[-1], k, "below" if op == "tril" else "above")


@composed
def tril(x: ArrayLike, k: int = 0) -> Array:
    """Each matrix with zeros above its diagonal `k`."""
    return _triangle("tril", x, k)


@composed
def triu(x: ArrayLike, k: int = 0) -> Array:
    """Each matrix with zeros below its diagonal `k`."""
    return _triangle("triu", x, k)
