"""Operators that pick elements by index, and padding."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.registry import Static, Value, along, counting, integers, laid_along, operator, with_scalars
from wgpuops.ops.arguments import axis_index, axis_indices
from wgpuops.ops.creation import as_array
from wgpuops.sizes import greatest, least, pinned, same

_PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}


@operator("Gather", moves=True)
def gather(xp: Any, x: Value, indices: Value, *, axis: int) -> Any:
    axis = axis_index("Gather", axis, x.shape)
    size = x.shape[axis]
    if isinstance(indices, np.ndarray) and indices.size and (np.diff(indices.ravel().astype(np.int64)) == 1).all():
        first, last = int(indices.flat[0]), int(indices.flat[-1])
        if (first < 0) == (last < 0) and -size <= first and last < size:
            view = x[along(axis, slice(first, last + 1 or None))]
            return view.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    return xp.take(x, indices, axis)


def _counting(axis: int, shape: Sequence[int]) -> Any:
    return counting(shape[axis]).reshape(laid_along(axis, len(shape)))


def element_key(x: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    """Picks by `indices` along `axis`, and by each element's own place along the others."""
    axis = axis_index("axis", axis, x.shape)
    if indices.ndim != x.ndim:
        raise ValueError(f"indices of shape {indices.shape} must have as many axes as shape {x.shape}")
    return tuple(indices if each == axis else _counting(each, indices.shape) for each in range(x.ndim))


def row_key(indices: Any, batch_dims: int = 0) -> tuple[Any, ...]:
    """Picks by the coordinates along the last axis of `indices`."""
    batch = [_counting(axis, indices.shape[:-1]) for axis in range(batch_dims)]
    return (*batch, *(indices[..., each] for each in range(indices.shape[-1])))


def _indexable(xp: Any, x: Any) -> Any:
    return x if xp is np else as_array("index", x)


@operator("GatherElements", moves=True)
def gather_elements(xp: Any, x: Value, indices: Value, *, axis: int) -> Any:
    return _indexable(xp, x)[element_key(x, indices, axis)]


@operator("GatherND", moves=True)
def gather_nd(xp: Any, x: Value, indices: Value, *, batch_dims: int = 0) -> Any:
    return _indexable(xp, x)[row_key(indices, batch_dims)]


@operator("OneHot")
def one_hot(xp: Any, indices: Value, depth: Static, values: Value, *, axis: int) -> Any:
    axis, count = axis_index("OneHot", axis, (*indices.shape, 1)), int(depth.item())
    picks = xp.astype(indices, np.int64)[along(axis, None)]
    classes = np.arange(count).reshape(laid_along(axis, picks.ndim))
    return xp.where((picks == classes) | (picks == classes - count), values[1], values[0])


@operator("Trilu")
def triangle(xp: Any, x: Value, k: Value = 0, *, upper: int) -> Any:
    rows, columns = map(counting, x.shape[-2:])
    diagonal = xp.subtract(columns, rows[:, None])
    return xp.where(*with_scalars(diagonal >= k if upper else diagonal <= k, x, np.zeros((), x.dtype)))


@operator("Pad", moves=True)
def pad(
    xp: Any,
    x: Value,
    pads: Static,
    value: Value = None,
    axes: Static = None,
    *,
    mode: Literal["constant", "edge", "reflect", "wrap"],
) -> Any:
    axes = range(x.ndim) if axes is None else axis_indices("Pad", integers(axes), x.shape)
    if np.size(pads) != 2 * len(axes):
        raise ValueError(f"pads {integers(pads)} must hold two numbers for each of {len(axes)} axes")
    given = integers(pads)
    wanted = dict(zip(axes, zip(given[: len(axes)], given[len(axes) :], strict=True), strict=True))
    key, sides = [], []
    for axis, size in enumerate(x.shape):
        before, after = wanted.get(axis, (0, 0))
        if before + after + size < 0:
            raise ValueError(f"pads {given} crop more than shape {x.shape} holds")
        first, last = (least(greatest(-side, 0), size) for side in (before, after))
        key.append(slice(first, size - last))
        # A crop that goes past the far end eats into that end's padding.
        sides.append((greatest(before + least(after + last, 0), 0), greatest(after + least(before + first, 0), 0)))
    x = x[tuple(key)]
    if all(same(pair, (0, 0)) for pair in sides):
        return x
    fill = None
    if mode == "constant":
        fill = 0 if value is None or not np.size(value) else xp.reshape(value, ()) if np.ndim(value) else value
    if xp is np:
        return np.pad(x, sides, mode) if fill is None else np.pad(x, sides, constant_values=fill)
    if mode in ("reflect", "wrap"):
        # ONNX lets the padding go round more than once.
        for axis, pair in enumerate(sides):
            if greatest(*pair) >= greatest(x.shape[axis], 1):
                x = ops.take(x, np.pad(np.arange(x.shape[axis]), pinned(pair), mode), axis)
                sides[axis] = (0, 0)
    return ops.pad(x, [side for pair in reversed(sides) for side in pair], _PAD_MODES[mode], fill)
