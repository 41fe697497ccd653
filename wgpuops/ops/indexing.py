"""What `x[key]` gives: a view, or with an array of integers in the key, a `take`."""

import operator
from types import EllipsisType
from typing import Any

import numpy as np

from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import operand
from wgpuops.ops.gathering import take


def index(x: Array, key: Any) -> Array:
    """NumPy's indexing by integers, slices, None, one ellipsis and one array of integers."""
    parts: tuple[Any, ...] = key if isinstance(key, tuple) else (key,)
    ellipses = len([part for part in parts if part is Ellipsis])
    spare = x.ndim - len([part for part in parts if part is not None]) + ellipses
    if spare < 0 or ellipses > 1:
        raise IndexError(f"index: {key!r} has too many parts for shape {x.shape}")
    view, axis, picked = x.view, 0, None
    for part in parts:
        if part is Ellipsis:
            axis += spare
        elif part is None:
            view, axis = view.insert(axis), axis + 1
        elif isinstance(part, slice):
            view, axis = view.slice(axis, part.start, part.stop, part.step), axis + 1
        elif isinstance(part, int | np.integer) and not isinstance(part, bool):
            position, size = operator.index(part), view.shape[axis]
            if not -size <= position < size:
                raise IndexError(f"index: {position} is out of range for an axis of size {size} in shape {x.shape}")
            view = view.select(axis, position % size)
        else:
            indices = operand("index", part)
            if picked is not None or (indices.size and indices.dtype.kind not in "iu"):
                raise TypeError(
                    "index: expected integers, slices, None, ... and at most one array of integers, "
                    f"got {indices.dtype} of shape {indices.shape}; use wo.where for a mask"
                )
            picked, axis = (indices, axis), axis + 1
    result = Array(x.storage, view)
    return result if picked is None else _taken(result, *picked, parts)


def _taken(x: Array, indices: Any, axis: int, parts: tuple[Any, ...]) -> Array:
    taken = take(x, indices, axis)
    places = [place for place, part in enumerate(parts) if not isinstance(part, slice | EllipsisType | None)]
    if places[-1] - places[0] < len(places):
        return taken
    # NumPy puts the array's axes first when a slice parts it from an integer.
    first = range(axis, axis + indices.ndim)
    return taken.transpose([*first, *(each for each in range(taken.ndim) if each not in first)])
