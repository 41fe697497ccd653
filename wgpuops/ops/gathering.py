"""Ops that collect elements from several arrays, or from the places that an array of indices names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.ops.arguments import axis_index, broadcast_shapes, checked_shape, integer
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, apply, operand
from wgpuops.ops.dtypes import promote
from wgpuops.ops.expression import Sink
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.checks import index_fault
from wgpuops.ops.lowering.elementwise import order_like
from wgpuops.ops.lowering.join import join
from wgpuops.ops.lowering.lookups import gather, gather_aligned
from wgpuops.ops.node import Op
from wgpuops.ops.positions import Pick, below, checked_on_host, index_array
from wgpuops.ops.quantized import Quantized, quantized_rows
from wgpuops.ops.shaping import reshape
from wgpuops.ops.view import View, dense
from wgpuops.ops.wrappers import axis_or_dim, composed
from wgpuops.runtime import OutOfRangeError
from wgpuops.runtime.launch import Fault
from wgpuops.sizes import typical


def _check_concatenate(*arrays: View, axis: int) -> View:
    first = arrays[0]
    axis = axis_index("concatenate", axis, first.shape)
    head, tail = first.shape[:axis], first.shape[axis + 1 :]
    for each in arrays:
        if each.ndim != first.ndim or (each.shape[:axis], each.shape[axis + 1 :]) != (head, tail):
            raise ValueError(f"concatenate: shapes {first.shape} and {each.shape} may differ only on axis {axis}")
    dtypes = {each.dtype for each in arrays}
    dtype = first.dtype if len(dtypes) == 1 else promote("concatenate", *dtypes)
    largest = max(arrays, key=lambda each: typical(each.size))
    return dense((*head, sum(each.shape[axis] for each in arrays), *tail), dtype, largest.order)


def _lower_concatenate(builder: Builder, sink: Sink, *arrays: View, axis: int) -> None:
    join(builder, sink, arrays, axis % sink.view.ndim, _check_concatenate(*arrays, axis=axis).dtype)


CONCATENATE = Op("concatenate", _check_concatenate, _lower_concatenate)


@axis_or_dim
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


def _check_take(x: View, indices: View, axis: int, fault: Fault | None) -> View:
    if indices.size and not x.shape[axis]:
        raise OutOfRangeError(f"take: axis {axis} of shape {x.shape} is empty")
    shape = checked_shape("take", (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    # The axes of the indices take the place in memory of the one that they index.
    order: list[int] = []
    for old in x.order:
        order += range(axis, axis + indices.ndim) if old == axis else [old if old < axis else old + indices.ndim - 1]
    return dense(shape, x.dtype, order)


TAKE = Op("take", _check_take, gather)


def take_rows(op: str | None, x: Array | NDArray[Any] | Quantized, pick: Pick, axis: int) -> Array:
    """An index out of range is blamed on `op`, which is None if the indices have been checked."""
    indices, fault = pick.indices, None
    if op and isinstance(indices, np.ndarray):
        indices = checked_on_host(op, indices, pick.axis, pick.size)
    elif op:
        fault = index_fault(op, pick.axis)
    if isinstance(x, Quantized):
        return quantized_rows("take", x, indices, fault)
    return apply(TAKE, x, indices, axis=axis, fault=fault)


@axis_or_dim
def take(x: ArrayLike, indices: ArrayLike, axis: int | None = None) -> Array:
    """The elements at `indices` along `axis`, or of the flattened array. Negative indices count from the end.

    An index out of range raises: now if `indices` is on the host, and otherwise at the next read or wait.
    A `Quantized` gives float32 rows.
    """
    if isinstance(x, Quantized):
        if axis is None or axis_index("take", integer("take", "axis", axis), x.shape):
            raise ValueError(f"take: a Quantized gives only whole rows, so axis must be 0, got {axis}")
        return take_rows("take", x, Pick(index_array("take", indices), 0, x.shape[0]), 0)
    source, picks = operand("take", x), index_array("take", indices)
    shape = (source.size,) if axis is None else source.shape
    position = 0 if axis is None else axis_index("take", integer("take", "axis", axis), shape)
    table = reshape(source, shape) if axis is None else source
    return take_rows("take", table, Pick(picks, position, shape[position]), position)


@composed
def embedding(input: ArrayLike, weight: ArrayLike, padding_idx: int | None = None) -> Array:
    """The rows of `weight` that the integers name; none may be negative. `padding_idx` matters only in training."""
    op = "embedding"
    indices, table = index_array(op, input), weight if isinstance(weight, Quantized) else operand(op, weight)
    if len(table.shape) != 2:
        raise ValueError(f"{op}: weight must have shape (rows, features), got {table.shape}")
    return take_rows(None, table, Pick(below(op, indices, table.shape[0]), 0, table.shape[0]), 0)


def _check_aligned(x: View, indices: View, axis: int, fault: Fault | None) -> View:
    op = "take_along_axis"
    if indices.ndim != x.ndim:
        raise ValueError(f"{op}: indices of shape {indices.shape} must have as many axes as shape {x.shape}")
    shape = broadcast_shapes(op, indices.shape, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    if 0 not in shape and not x.shape[axis]:
        raise OutOfRangeError(f"{op}: axis {axis} of shape {x.shape} is empty")
    return dense(checked_shape(op, shape), x.dtype, order_like(shape, indices, x))


TAKE_ALIGNED = Op("take_aligned", _check_aligned, gather_aligned)


def take_aligned(x: Array, indices: Array, axis: int) -> Array:
    """`take_along_axis`, for indices that are known to be in range."""
    return apply(TAKE_ALIGNED, x, indices, axis=axis, fault=None)


@axis_or_dim
def take_along_axis(x: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Array:
    """For each index, the element at that place along `axis` in the same line. The other axes broadcast."""
    op = "take_along_axis"
    source, picks = operand(op, x), index_array(op, indices)
    shape = (source.size,) if axis is None else source.shape
    along = 0 if axis is None else axis_index(op, integer(op, "axis", axis), shape)
    if is_checked := isinstance(picks, np.ndarray):
        picks = checked_on_host(op, np.asarray(picks), along, shape[along])
    table = reshape(source, shape) if axis is None else source
    return apply(TAKE_ALIGNED, table, picks, axis=along, fault=None if is_checked else index_fault(op, along))
