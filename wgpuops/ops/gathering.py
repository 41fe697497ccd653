"""Ops that collect elements from several arrays, or from the places that an array of indices names."""

from collections.abc import Iterator, Sequence

import numpy as np

from wgpuops.ops.arguments import axis_index, checked_shape, integer
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, apply, operand
from wgpuops.ops.dtypes import INT32, promote, wgsl_type
from wgpuops.ops.expression import Expr, Sink, Term
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import launch_moves
from wgpuops.ops.lowering.join import join
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.shader import bound_range
from wgpuops.ops.lowering.windows import widest_axis, windows
from wgpuops.ops.node import Op
from wgpuops.ops.shaping import reshape
from wgpuops.ops.view import View, dense


class OutOfRangeError(ValueError, IndexError):
    """A ValueError like all bad input, and the IndexError that NumPy raises."""


def _check_concatenate(*arrays: View, axis: int) -> View:
    first = arrays[0]
    axis = axis_index("concatenate", axis, first.shape)
    head, tail = first.shape[:axis], first.shape[axis + 1 :]
    for each in arrays:
        if each.ndim != first.ndim or (each.shape[:axis], each.shape[axis + 1 :]) != (head, tail):
            raise ValueError(f"concatenate: shapes {first.shape} and {each.shape} may differ only on axis {axis}")
    dtypes = {each.dtype for each in arrays}
    dtype = first.dtype if len(dtypes) == 1 else promote("concatenate", *dtypes)
    largest = max(arrays, key=lambda each: each.size)
    return dense((*head, sum(each.shape[axis] for each in arrays), *tail), dtype, largest.order)


def _lower_concatenate(builder: Builder, sink: Sink, *arrays: View, axis: int) -> None:
    join(builder, sink, arrays, axis % sink.view.ndim, _check_concatenate(*arrays, axis=axis).dtype)


CONCATENATE = Op("concatenate", _check_concatenate, _lower_concatenate)


def concatenate(arrays: Sequence[ArrayLike], axis: int | None = 0) -> Array:
    """Join arrays along an existing axis; with `axis=None`, flatten them first."""
    if not (arrays.ndim if isinstance(arrays, Array | np.ndarray) else isinstance(arrays, Sequence)):
        raise TypeError(f"concatenate: expected a sequence of arrays, got {type(arrays).__name__}")
    sources = [operand("concatenate", each) for each in arrays]
    if not sources:
        raise ValueError("concatenate: expected at least one array")
    if axis is None:
        return concatenate([reshape(each, each.size) for each in sources])
    return apply(CONCATENATE, *sources, axis=integer("concatenate", "axis", axis))


def _check_take(x: View, indices: View, axis: int) -> View:
    if indices.size and not x.shape[axis]:
        raise OutOfRangeError(f"take: axis {axis} of shape {x.shape} is empty")
    shape = checked_shape("take", (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    # The axes of the indices take the place in memory of the one that they index.
    order: list[int] = []
    for old in x.order:
        order += range(axis, axis + indices.ndim) if old == axis else [old if old < axis else old + indices.ndim - 1]
    return dense(shape, x.dtype, order)


def _table_windows(builder: Builder, table: View, axis: int, first: int = 0) -> Iterator[tuple[int, View]]:
    """Runs of rows that each fit one binding, or that cutting another axis will make fit."""
    fits = bound_range(table, builder.capabilities)[1] <= builder.capabilities.max_binding_bytes
    column = table.transpose([axis])
    column_fits = bound_range(column, builder.capabilities)[1] <= builder.capabilities.max_binding_bytes // 2
    if fits or (column_fits and widest_axis(table, list(range(table.ndim))) != axis):
        yield first, table
    else:
        middle = table.shape[axis] // 2
        yield from _table_windows(builder, table.slice(axis, 0, middle), axis, first)
        yield from _table_windows(builder, table.slice(axis, middle, None), axis, first + middle)


def _lower_take(builder: Builder, sink: Sink, x: View, indices: View, axis: int) -> None:
    if not indices.ndim:
        indices, sink = indices.insert(0), sink.rearrange(lambda view: view.insert(axis))
    taken = range(axis, axis + indices.ndim)
    order = sink.view.order
    split = max(order.index(each) for each in taken)
    slower, faster = ([each for each in part if each not in taken] for part in (order[:split], order[split:]))
    sink = sink.rearrange(lambda view: view.transpose([*slower, *taken, *faster]).insert(0).insert(view.ndim + 1))
    in_x = [each if each <= axis else each - indices.ndim + 1 for each in (*slower, axis, *faster)]
    table = x.transpose(in_x).insert(0).insert(x.ndim + 1)
    outer, inner, middle = "b" * (len(slower) + 1), "c" * (len(faster) + 1), "k" * indices.ndim
    picks: Term = indices
    if indices.dtype == np.uint32:  # Read as signed, the largest would count from the end.
        picks = Expr("i32(min(u32({0}), 0x7fffffffu))", (indices,), INT32)
    for first, rows in _table_windows(builder, table, len(outer)):
        operands = Operands.of(
            x=(rows, outer + "K" + inner), indices=(picks, middle), out=(sink, outer + middle + inner)
        )
        for part in windows(builder, operands.merged(), "bkc"):
            _take_window(builder, part.merged(), first, x.shape[axis])


def _take_window(builder: Builder, operands: Operands, first: int, rows: int) -> None:
    count = operands.view("out").size
    lane_label, lanes = None, {}
    if operands.lanes("c") == 4:
        lane_label, lanes = "c", {"x": "c", "out": "c"}
    elif operands.size("c") == 1 and operands.lanes("k") == 4 and not first:
        lane_label, lanes = "k", {"indices": "k", "out": "k"}
    launch_moves(
        builder,
        "take",
        operands,
        4 if lanes else 1,
        lanes=lanes,
        params={"count": count, "first": first, "rows": rows},
        type=wgsl_type(operands.view("x").dtype),
        lane_label=lane_label,
        partial=bool(first),
    )


TAKE = Op("take", _check_take, _lower_take)


def take(x: ArrayLike, indices: ArrayLike, axis: int | None = None) -> Array:
    """The elements at `indices` along `axis`, or of the flattened array. Negative indices count from the end.

    An index out of range raises if `indices` is on the host. One that is already on the GPU cannot be checked without
    waiting, and gives NaN, or zero for integers.
    """
    source, picks = operand("take", x), operand("take", indices)
    shape = (source.size,) if axis is None else source.shape
    position = 0 if axis is None else axis_index("take", integer("take", "axis", axis), shape)
    if isinstance(picks, np.ndarray) and not picks.size:
        picks = picks.astype(INT32)  # NumPy makes floats of an empty list.
    if picks.dtype.kind not in "iu":
        raise TypeError(f"take: indices must be integers, got {picks.dtype}")
    if isinstance(picks, np.ndarray) and picks.size:
        for extreme in (int(picks.min()), int(picks.max())):
            if not -shape[position] <= extreme < shape[position]:
                raise OutOfRangeError(f"take: index {extreme} is out of range for axis {position} of shape {shape}")
    return apply(TAKE, reshape(source, shape) if axis is None else source, picks, axis=position)
