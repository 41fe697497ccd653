"""Sequences, which exporters use inside a model for lists of arrays. They are never its inputs or outputs."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.registry import Static, along, integers, operator
from wgpuops.ops import Array
from wgpuops.ops.arguments import axis_index


def _place(position: Any, length: int, most: int) -> int:
    if not -length <= (place := int(position.item())) <= most:
        raise IndexError(f"position {place} is out of range for a sequence of {length}")
    return place + length * (place < 0)


@operator("SequenceConstruct", "SequenceEmpty", moves=True, waits=True)
def construct(*arrays: Array, dtype: int = 0) -> list[Array]:
    return list(arrays)


@operator("SequenceLength", moves=True, waits=True)
def length_of(sequence: list[Array]) -> Any:
    return np.array(len(sequence), np.int64)


@operator("SequenceAt", moves=True, waits=True)
def item_at(sequence: list[Array], position: Static) -> Array:
    return sequence[_place(position, len(sequence), len(sequence) - 1)]


@operator("SequenceInsert", moves=True, waits=True)
def inserted(sequence: list[Array], array: Array, position: Static = None) -> list[Array]:
    place = len(sequence) if position is None else _place(position, len(sequence), len(sequence))
    return [*sequence[:place], array, *sequence[place:]]


@operator("SequenceErase", moves=True, waits=True)
def erased(sequence: list[Array], position: Static = None) -> list[Array]:
    place = _place(np.array(-1) if position is None else position, len(sequence), len(sequence) - 1)
    return [*sequence[:place], *sequence[place + 1 :]]


@operator("SplitToSequence", moves=True, waits=True)
def split_to_sequence(x: Array, split: Static = None, *, axis: int, keepdims: int) -> list[Array]:
    axis = axis_index("SplitToSequence", axis, x.shape)
    length = x.shape[axis]
    if split is None and not keepdims:
        return [x[(*along(axis, place), ...)] for place in range(length)]
    if split is None or not split.ndim:
        edges = [*range(0, length, 1 if split is None else split.item()), length]
    else:
        edges = [0, *accumulate(integers(split))]
    if edges[0] or edges[-1] != length or edges != sorted(edges):
        raise ValueError(f"cannot split axis {axis} of shape {x.shape} into parts of {integers(split)}")
    return [x[along(axis, slice(start, stop))] for start, stop in pairwise(edges)]


@operator("ConcatFromSequence", moves=True, waits=True)
def joined(sequence: list[Array], *, axis: int, new_axis: int) -> Array:
    return ops.stack(sequence, axis=axis) if new_axis else ops.concatenate(sequence, axis)
