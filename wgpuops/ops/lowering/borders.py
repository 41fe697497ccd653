"""Copies an array into the middle of a larger one, and fills the border around it."""

from collections.abc import Sequence
from functools import partial
from string import ascii_uppercase
from typing import NamedTuple

from wgpuops.ops.dtypes import wgsl_type
from wgpuops.ops.expression import Sink, Term, rearrange
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute, launch_moves
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.windows import MAX_INDEX, oversized
from wgpuops.ops.view import View
from wgpuops.sizes import divides, exceeds, same


class _Axis(NamedTuple):
    size: int
    stride: int
    before: int
    padded_size: int

    @property
    def changes(self) -> bool:
        return not same((self.before, self.padded_size), (0, self.size))


def _axes(x: View, before: Sequence[int], out: View) -> list[_Axis]:
    """In the output's memory order, with neighbours merged where nothing is added to either."""
    axes: list[_Axis] = []
    for index in out.order:
        axis = _Axis(x.shape[index], x.strides[index], before[index], out.shape[index])
        if axis.changes:
            axes.append(axis)
        elif exceeds(axis.size, 1):
            joins = axes and not axes[-1].changes and same(axes[-1].stride, axis.stride * axis.size)
            size = axis.size * (axes.pop().size if joins else 1)
            axes.append(_Axis(size, axis.stride, 0, size))
    return axes


def pad_into(builder: Builder, sink: Sink, x: View, before: Sequence[int], mode: str, fill: Term) -> None:
    """`before` is where x starts on each axis of the sink. Any arrays in `fill` have the sink's shape."""
    if not (x.size and sink.view.size):
        compute(builder, sink, fill)
        return
    axes = _axes(x, before, sink.view)
    if not any(axis.changes for axis in axes):
        compute(builder, sink, x)
        return
    letters, flat = ascii_uppercase[: len(axes)], "i" * x.ndim
    walk = partial(View.transpose, axes=sink.view.order)
    source = x._replace(shape=tuple(axis.size for axis in axes), strides=tuple(axis.stride for axis in axes))
    operands = Operands.of(x=(source, letters), fill=(rearrange(fill, walk), flat), out=(sink.rearrange(walk), flat))
    if oversized(builder, operands) or sink.view.size > MAX_INDEX or len(letters) < len(axes):
        _pad_in_pieces(builder, sink, x, before, mode, fill)
        return
    operands = operands.merged()
    width = operands.lanes("i")
    # WGSL cannot select between runs of 64-bit integers.
    runs = width == 4 and x.dtype.itemsize < 8 and not axes[-1].changes and divides(4, axes[-1].size)
    lanes = {"out": "i", "fill": "i"} if width == 4 else {}
    params: dict[str, int] = {}
    for letter, axis in zip(letters, axes, strict=True):
        params |= {f"before_{letter}": axis.before, f"padded_{letter}": axis.padded_size}
    launch_moves(
        builder,
        "pad",
        operands,
        width,
        lanes=lanes | {"x": letters[-1]} if runs else lanes,
        params=params,
        mode=mode,
        letters=letters,
        padded="".join(letter for letter, axis in zip(letters, axes, strict=True) if axis.changes),
        type=wgsl_type(x.dtype),
        width=width,
        runs=runs,
    )


def _pad_in_pieces(builder: Builder, sink: Sink, x: View, before: Sequence[int], mode: str, fill: Term) -> None:
    """Along one axis, the middle and both borders are plain views of x, and those can be split into windows."""
    axis = next((axis for axis in sink.view.order if before[axis] or x.shape[axis] != sink.view.shape[axis]), None)
    if axis is None:
        compute(builder, sink, x)
        return
    size, length = x.shape[axis], sink.view.shape[axis]
    rest = [0 if other == axis else count for other, count in enumerate(before)]
    edges = (0, *(min(max(edge, 0), length) for edge in (before[axis], before[axis] + size)), length)
    for side, start, stop in zip((-1, 0, 1), edges, edges[1:], strict=False):
        if start == stop:
            continue
        cut = partial(View.slice, axis=axis, start=start, stop=stop)
        position = start - before[axis]
        if side and mode == "constant":
            compute(builder, sink.rearrange(cut), rearrange(fill, cut))
            continue
        if side and mode == "replicate":
            piece = x.select(axis, 0 if side < 0 else size - 1).insert(axis, stop - start)
        elif side and mode == "reflect":
            piece = x.slice(axis, -position if side < 0 else 2 * (size - 1) - position, None, -1)
        else:
            piece = x.slice(axis, position % size, None)
        pad_into(builder, sink.rearrange(cut), piece.slice(axis, 0, stop - start), rest, mode, rearrange(fill, cut))
