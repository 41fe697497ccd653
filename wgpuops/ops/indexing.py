"""What `x[key]` gives and what `x[key] = value` does, for all of NumPy's kinds of key."""

import operator
from math import prod
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from wgpuops.ops.arrays import Array
from wgpuops.ops.assignment import Value, assign, assign_rows, expect_writable, store, value_for
from wgpuops.ops.creation import astype, copy
from wgpuops.ops.dispatch import ArrayLike, operand
from wgpuops.ops.dtypes import BOOL
from wgpuops.ops.expression import Scalar
from wgpuops.ops.gathering import take_rows
from wgpuops.ops.lowering.checks import index_fault
from wgpuops.ops.masks import coordinates, true_positions
from wgpuops.ops.pointwise import WHERE
from wgpuops.ops.positions import Indices, Pick, index_array, positions
from wgpuops.ops.shaping import reshape
from wgpuops.ops.view import Shape
from wgpuops.runtime import OutOfRangeError
from wgpuops.sizes import Integer

_WHOLE = (int, Integer)


class _Selection(NamedTuple):
    """A key's integers and slices have made `source`. Its arrays index the `picked` axes from `axis` on."""

    source: Array
    axis: int = 0
    picked: int = 0
    # Each array or mask, with the number of the first axis of x that it indexes.
    arrays: tuple[tuple[Indices, int], ...] = ()

    @property
    def picked_shape(self) -> Shape:
        return self.source.shape[self.axis : self.axis + self.picked]

    def shape_with(self, sizes: Shape) -> Shape:
        return (*self.source.shape[: self.axis], *sizes, *self.source.shape[self.axis + self.picked :])

    def picks(self) -> list[Pick]:
        found = [
            (indices, first + number)
            for part, first in self.arrays
            for number, indices in enumerate(_nonzero(part) if part.dtype == BOOL else (part,))
        ]
        return [Pick(*each, size) for each, size in zip(found, self.picked_shape, strict=True)]

    def rows(self, op: str) -> Indices:
        """The positions, in C order over the picked axes, that the arrays name."""
        (first, _), *others = self.arrays
        if not others and isinstance(first, Array) and first.dtype == BOOL:
            return _true_positions(first)
        return positions(op, self.picks())


def _true_positions(mask: Array) -> Array:
    return true_positions("index", mask, None, "use wo.where, or assign one value to all that the mask selects")


def _nonzero(mask: Indices) -> tuple[Indices, ...]:
    if isinstance(mask, Array):
        return coordinates(_true_positions(mask), mask.shape or (1,))
    return np.nonzero(np.atleast_1d(mask))


def _part(part: Any) -> Any:
    if part is None or part is Ellipsis or type(part) in (slice, *_WHOLE):
        return part
    if isinstance(part, np.integer):
        return operator.index(part)
    data = operand("index", part)
    return data if data.dtype == BOOL else index_array("index", data)


def _axes_used(part: Any) -> int:
    if part is None or part is Ellipsis:
        return 0
    return 1 if type(part) in (slice, *_WHOLE) or part.dtype != BOOL else int(part.ndim)


def select(x: Array, key: Any) -> _Selection:
    parts = [_part(part) for part in (key if isinstance(key, tuple) else (key,))]
    spare = x.ndim - sum(map(_axes_used, parts))
    if spare < 0 or sum(part is Ellipsis for part in parts) > 1:
        raise IndexError(f"index: the key has too many parts for shape {x.shape}")
    view, axis, original = x._view, 0, 0
    arrays: list[tuple[Indices, int]] = []
    picked: list[int] = []
    for part in parts:
        if part is Ellipsis:
            axis, original = axis + spare, original + spare
        elif part is None:
            view, axis = view.insert(axis), axis + 1
        elif type(part) is slice:
            view, axis = view.slice(axis, part.start, part.stop, part.step), axis + 1
        elif type(part) in _WHOLE:
            if not -view.shape[axis] <= part < view.shape[axis]:
                raise OutOfRangeError(index_fault("index", original).message(part, view.shape[axis]))
            view = view.select(axis, part % view.shape[axis])
        else:
            count = _axes_used(part)
            if part.dtype == BOOL and part.shape != view.shape[axis : axis + count]:
                raise IndexError(f"index: a mask of shape {part.shape} does not fit axis {original} of shape {x.shape}")
            # True and False index a new axis.
            view, count = (view, count) if count else (view.insert(axis), 1)
            arrays.append((part, original))
            picked += range(axis, axis + count)
            axis += count
        original += _axes_used(part)
    if not arrays:
        return _Selection(x._viewed(view))
    places = [place for place, part in enumerate(parts) if not isinstance(part, slice | EllipsisType | None)]
    if places[-1] - places[0] < len(places):
        return _Selection(x._viewed(view), picked[0], len(picked), tuple(arrays))
    # NumPy puts the arrays' axes first when a slice parts them from each other, or from an integer.
    view = view.transpose([*picked, *(each for each in range(view.ndim) if each not in picked)])
    return _Selection(x._viewed(view), 0, len(picked), tuple(arrays))


def index(x: Array, key: Any) -> Array:
    """A view, unless the key holds arrays or names one element."""
    selection = select(x, key)
    source = selection.source
    if not selection.arrays:
        is_element = not source.ndim and not any(
            part is Ellipsis for part in (key if isinstance(key, tuple) else (key,))
        )
        if not is_element:
            return source
        element = copy(source)
        element._is_scalar = True
        return element
    if selection.picked == 1 and selection.arrays[0][0].dtype != BOOL:
        return take_rows("index", source, selection.picks()[0], selection.axis)
    rows = selection.rows("index")
    table = reshape(source, selection.shape_with((prod(selection.picked_shape),)))
    return take_rows(None, table, Pick(rows, 0, table.shape[selection.axis]), selection.axis)


def set_items(x: Array, key: Any, value: ArrayLike) -> None:
    op = "assign"
    expect_writable(op, x)
    selection = select(x, key)
    if not selection.arrays:
        assign(selection.source, value)
    elif not _assigned_by_mask(selection, value):
        rows = selection.rows(op)
        shape = selection.shape_with(rows.shape)
        values = value_for(op, value, x.dtype, shape)
        if not isinstance(values, Scalar):
            values = _moved_first(_with_axes(values, len(shape)), selection.axis, rows.ndim)
        assign_rows(_moved_first(selection.source, selection.axis, selection.picked), selection.picked, rows, values)


def _assigned_by_mask(selection: _Selection, value: ArrayLike) -> bool:
    """One mask, and the same value wherever it is true, need no count of those places, and so no wait."""
    (mask, _), *others = selection.arrays
    shape, source = selection.shape_with((1,)), selection.source
    after = len(shape) - selection.axis - 1
    given = operand("assign", value).shape if np.ndim(value) else ()
    if others or mask.dtype != BOOL or (len(given) > after and given[-1 - after] != 1):
        return False
    values: Value = value_for("assign", value, source.dtype, shape)
    if not isinstance(values, Scalar):
        values = values if values.dtype == source.dtype else astype(values, source.dtype)
        sizes = _with_axes(values, len(shape)).shape
        values = values.reshape((*sizes[: selection.axis], *[1] * selection.picked, *sizes[selection.axis + 1 :]))
    store(source, WHERE, (mask.reshape((*selection.picked_shape, *[1] * after)) if mask.ndim else mask, values, source))
    return True


def _with_axes(values: Any, ndim: int) -> Any:
    return values.reshape((1,) * (ndim - values.ndim) + values.shape)


def _moved_first(x: Any, axis: int, count: int) -> Any:
    return x.transpose([*range(axis, axis + count), *range(axis), *range(axis + count, x.ndim)])
