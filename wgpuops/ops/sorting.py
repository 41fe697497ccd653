"""Sorting, the greatest few, and searching what is sorted."""

import math
from typing import Any, NamedTuple

import numpy as np

from wgpuops.ops.arguments import axis_index, flag, integer, one_of
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import as_array
from wgpuops.ops.dispatch import ArrayLike, apply, operand
from wgpuops.ops.dtypes import FLOAT16, INT32, INT64, DType, promote
from wgpuops.ops.expression import Result, Scalar, Sink, cast
from wgpuops.ops.gathering import take, take_aligned
from wgpuops.ops.lowering import sort as lowering
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import SMALL, compute, dense_copy
from wgpuops.ops.lowering.order import (
    exact_key,
    from_exact_key,
    key_dtype,
    lose_digits,
    order_key,
    reversed_key,
    wide_key,
)
from wgpuops.ops.lowering.windows import MAX_INDEX
from wgpuops.ops.node import Op
from wgpuops.ops.pointwise_rules import among_integers, mixed_operands, result_view, spread
from wgpuops.ops.shaping import reshape
from wgpuops.ops.view import View, dense
from wgpuops.ops.wrappers import axis_or_dim, composed


class TopK(NamedTuple):
    values: Array
    indices: Array


def _lines_last(x: View, axis: int) -> list[int]:
    return [*(each for each in x.order if each != axis % x.ndim), axis % x.ndim]


def _sorting(name: str, *, places: bool) -> Op:
    def check(x: View, axis: int, descending: bool, k: int | None = None) -> View:
        axis = axis_index(name, axis, x.shape)
        if x.shape[axis] > MAX_INDEX:
            raise ValueError(f"{name}: axis {axis} of shape {x.shape} is longer than {MAX_INDEX:,}")
        shape = (*x.shape[:axis], x.shape[axis] if k is None else k, *x.shape[axis + 1 :])
        return dense(shape, INT64 if places else x.dtype, _lines_last(x, axis))

    def lower(builder: Builder, sink: Sink, x: View, axis: int, descending: bool, k: int | None = None) -> None:
        order = _lines_last(x, axis)
        sink, x = sink.rearrange(lambda view: view.transpose(order)), x.transpose(order)
        if x.fastest_axis != x.ndim - 1 and x.size > SMALL:
            x = dense_copy(builder, x)
        keys = order_key(x) if places else exact_key(x)
        given = Result(key_dtype(x.dtype))
        if places:
            sink = sink.after(cast(Result(INT32), INT64))
        else:
            sink = sink.after(from_exact_key(reversed_key(given) if descending else given, x.dtype))
        lowering.sort(builder, sink, reversed_key(keys) if descending else keys, places=places)

    return Op(name, check, lower)


SORT = _sorting("sort", places=False)
ARGSORT, FIRST_PLACES = _sorting("argsort", places=True), _sorting("first_places", places=True)


def _sorted(op: Op, x: ArrayLike, axis: int | None, descending: bool, stable: bool) -> Array:
    source, is_descending = operand(op.name, x), flag(op.name, "descending", descending)
    flag(op.name, "stable", stable)
    if axis is None:
        source, axis = reshape(source, source.size), 0
    return apply(op, source, axis=integer(op.name, "axis", axis), descending=is_descending)


@axis_or_dim
def sort(x: ArrayLike, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Array:
    """The values in order along `axis`, or all of them if that is None. NaN counts as greatest."""
    return _sorted(SORT, x, axis, descending, stable)


@axis_or_dim
def argsort(x: ArrayLike, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Array:
    """The positions that put x in order along `axis`. Equal values always keep their order."""
    return _sorted(ARGSORT, x, axis, descending, stable)


@composed
def topk(input: ArrayLike, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> TopK:
    """The `k` greatest values along `dim`, or the least, in order, and their positions. Of equals, the first wins."""
    op = "topk"
    x, count, is_descending = operand(op, input), integer(op, "k", k, 0), flag(op, "largest", largest)
    axis = axis_index(op, integer(op, "dim", dim), x.shape)
    flag(op, "sorted", sorted)
    if count > x.shape[axis]:
        raise ValueError(f"{op}: k must be at most the size of axis {axis} of shape {x.shape}, got {count}")
    held = as_array(op, x)
    indices = apply(FIRST_PLACES, held, axis=axis, descending=is_descending, k=count)
    return TopK(take_aligned(held, indices, axis), indices)


def _check_search(table: View, sought: View | Scalar, side: str, dtype: DType) -> View:
    if table.ndim != 1 or table.size > MAX_INDEX:
        raise ValueError(f"searchsorted: expected one sorted axis of at most {MAX_INDEX:,}, got shape {table.shape}")
    promote("searchsorted", table.dtype, sought.dtype)
    return result_view("searchsorted", dtype, sought)


def _lower_search(builder: Builder, sink: Sink, table: View, sought: View | Scalar, side: str, dtype: DType) -> None:
    if not table.size:
        compute(builder, sink, Scalar.of(0, dtype))
        return
    common = promote("searchsorted", table.dtype, sought.dtype)
    is_wide = lose_digits(table.dtype, sought.dtype)
    terms = table, spread(sought, sink.view.shape, sought.dtype)
    table_key, sought_key = (wide_key(each) if is_wide else order_key(cast(each, common)) for each in terms)
    lowering.search(builder, sink.after(cast(Result(INT32), dtype)), table_key, sought_key, side)


SEARCH = Op("search", _check_search, _lower_search)


def _unrounded(sought: Any, dtype: DType, side: str) -> Any:
    """A Python number that keeps its place among values of `dtype`, where taking that dtype would move it."""
    if type(sought) is not int and not isinstance(sought, float):
        return sought
    if dtype.kind not in "iu":
        return np.float32(sought) if dtype == FLOAT16 else sought
    return among_integers(sought, dtype, math.ceil if side == "left" else math.floor)


@composed
def searchsorted(x1: ArrayLike, x2: ArrayLike, side: str = "left", sorter: ArrayLike | None = None) -> Array:
    """Where each of x2 would go in the sorted x1: before its equals, or on their "right". `sorter` sorts x1."""
    op = "searchsorted"
    side, table = one_of(op, "side", side, ("left", "right")), operand(op, x1)
    if sorter is not None:
        if (order := operand(op, sorter)).shape != table.shape:
            raise ValueError(f"{op}: sorter must have shape {table.shape}, got {order.shape}")
        table = take(table, order, 0)
    return apply(SEARCH, *mixed_operands(op, (table, _unrounded(x2, table.dtype, side))), side=side, dtype=INT64)
