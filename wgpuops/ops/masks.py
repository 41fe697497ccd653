"""The positions at which a mask is true."""

import math
from typing import Any

import numpy as np

from wgpuops.ops.arguments import integer
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import as_array, astype
from wgpuops.ops.dispatch import ArrayLike, apply
from wgpuops.ops.dtypes import BOOL, INT32, INT64
from wgpuops.ops.expression import Expr, Scalar, Sink, Term, cast
from wgpuops.ops.interception import interceptor
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute, elementwise_op, launch_moves
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.shader import THREADS, launch
from wgpuops.ops.lowering.windows import MAX_INDEX, oversized, windows
from wgpuops.ops.node import Op
from wgpuops.ops.reductions import count_nonzero
from wgpuops.ops.scans import CUMSUM
from wgpuops.ops.view import Shape, View, dense
from wgpuops.ops.wrappers import composed
from wgpuops.runtime import Storage
from wgpuops.sizes import ceil_div

_WORD = 32


def _check_positions(mask: View, size: int) -> View:
    if mask.size > MAX_INDEX:
        raise ValueError(f"nonzero: a mask may have at most {MAX_INDEX:,} elements, got {mask.size:,}")
    return dense((size,), INT32)


def _lower_positions(builder: Builder, sink: Sink, mask: View, size: int) -> None:
    if not mask.size:
        compute(builder, sink, Scalar.of(-1, INT32))
        return
    words, counts, ends = (builder.scratch((ceil_div(mask.size, _WORD),), dtype) for dtype in (INT32, INT32, INT64))
    _pack(builder, Operands.of(mask=(mask, "i"), words=(Sink.into(words), "w"), counts=(Sink.into(counts), "w")))
    CUMSUM.lower(builder, Sink.into(ends), counts, axis=0)
    first = 0
    for part in windows(builder, Operands.of(words=(words, "w"), ends=(ends, "w"), out=(sink, "i")), "i"):
        launch_moves(builder, "nonzero", part, 1, max(mask.size, part.size("i")), params={"first": first}, packs=False)
        first += part.size("i")


def _pack(builder: Builder, operands: Operands) -> None:
    words, width = operands.size("w"), operands.lanes("i")
    if words > 1 and oversized(builder, operands):
        for start, stop in ((0, words // 2), (words // 2, words)):
            _pack(builder, operands.slice("w", 0, start, stop).slice("i", 0, start * _WORD, stop * _WORD))
        return
    lanes = {"mask": "i"} if width == 4 else None
    launch(builder, "nonzero", operands, groups=ceil_div(words, THREADS), lanes=lanes, packs=True, width=width)


def _coordinate(shape: Shape, positions: View, stride: Scalar, length: Scalar, fill: Scalar) -> Term:
    along = Expr("i32(u32({0}) / max(u32({1}), 1u) % max(u32({2}), 1u))", (positions, stride, length), INT32)
    return Expr("select({0}, {1}, {2} < 0)", (cast(along, INT64), fill, positions), INT64)


TRUE_POSITIONS = Op("true_positions", _check_positions, _lower_positions)
COORDINATE = elementwise_op("coordinate", lambda positions, *_: dense(positions.shape, INT64), _coordinate)


def value_now(op: str, number: Array, advice: str) -> Any:
    """A number that the size of an op's result depends on. This waits for the GPU."""
    if not isinstance(number._storage, Storage):
        raise TypeError(f"{op}: the size of the result is unknown while its function is being traced; {advice}")
    return number.item()


def true_positions(op: str, x: Array, size: int | None, advice: str = "give it as `size`") -> Array:
    """The int32 positions, in C order, of x's nonzero elements: all of them, or `size` with -1 for any that lack."""
    if size is not None:
        size = integer(op, "size", size, 0)
    elif isinstance(x._storage, Storage) and interceptor.get() is not None:
        size = int(np.count_nonzero(x.numpy()))  # A traced function closed over it.
    mask = (x if x.dtype == BOOL else astype(x, BOOL)).reshape(x.size)
    return apply(TRUE_POSITIONS, mask, size=value_now(op, count_nonzero(mask), advice) if size is None else size)


def coordinates(positions: Array, shape: Shape, fill_value: int = 0) -> tuple[Array, ...]:
    fill = Scalar.of(fill_value, INT64)
    return tuple(
        apply(COORDINATE, positions, Scalar.of(math.prod(shape[axis + 1 :]), INT32), Scalar.of(length, INT32), fill)
        for axis, length in enumerate(shape)
    )


@composed
def nonzero(x: ArrayLike, *, size: int | None = None, fill_value: int = 0) -> tuple[Array, ...]:
    """For each axis, the indices of the nonzero elements. With `size` there are that many, cut short or filled up."""
    source, fill = as_array("nonzero", x), integer("nonzero", "fill_value", fill_value)
    if not source.ndim:
        raise ValueError("nonzero: expected at least one axis, got shape ()")
    return coordinates(true_positions("nonzero", source, size), source.shape, fill)


@composed
def flatnonzero(x: ArrayLike, *, size: int | None = None, fill_value: int = 0) -> Array:
    """`nonzero` of the flattened array."""
    source, fill = as_array("flatnonzero", x), integer("flatnonzero", "fill_value", fill_value)
    return coordinates(true_positions("flatnonzero", source, size), (source.size,), fill)[0]
