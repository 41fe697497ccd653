"""Operators that pick elements by index, and padding."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.registry import Static, Value, along, integers, laid_along, operator, with_scalars
from wgpuops.ops.arguments import axis_index, axis_indices
from wgpuops.ops.creation import as_array

_PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}


@operator("Gather", moves=True)
def gather(xp: Any, x: Value, indices: Value, *, axis: int) -> Any:
    axis = axis_index("Gather", axis, x.shape)
    size = x.shape[axis]
    if isinstance(indices, np.ndarray) and indices.size and -size <= indices.min() <= indices.max() < size:
        run = indices.ravel().astype(np.int64) % size
        if (np.diff(run) == 1).all():
            view = x[along(axis, slice(int(run[0]), int(run[-1]) + 1))]
            return view.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    return xp.take(x, indices, axis)


def _counting(axis: int, shape: Sequence[int]) -> Any:
    return np.arange(shape[axis]).reshape(laid_along(axis, len(shape)))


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


@operator("ScatterND", moves=True)
def scatter_nd(xp: Any, x: Value, indices: Value, updates: Value, *, reduction: Literal["none"] = "none") -> Any:
    result = xp.array(x)
    result[row_key(indices)] = updates
    return result


@operator("OneHot")
def one_hot(xp: Any, indices: Value, depth: Static, values: Value, *, axis: int) -> Any:
    axis, count = axis_index("OneHot", axis, (*indices.shape, 1)), int(depth.item())
    picks = xp.astype(indices, np.int64)[along(axis, None)]
    classes = np.arange(count).reshape(laid_along(axis, picks.ndim))
    return xp.where((picks == classes) | (picks == classes - count), values[1], values[0])


@operator("Trilu")
def triangle(xp: Any, x: Value, k: Value = 0, *, upper: int) -> Any:
    rows, columns = (np.arange(size) for size in x.shape[-2:])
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
    sides = np.zeros((x.ndim, 2), np.int64)
    sides[list(axes)] = np.reshape(pads, (2, -1)).T
    if (sides.sum(1) + x.shape < 0).any():
        raise ValueError(f"pads {integers(pads)} crop more than shape {x.shape} holds")
    # A crop that goes past the far end eats into that end's padding.
    cuts = np.clip(-sides, 0, np.reshape(x.shape, (-1, 1)))
    sides = np.maximum(sides + np.minimum(sides + cuts, 0)[:, ::-1], 0)
    x = x[tuple(slice(before, size - after) for size, (before, after) in zip(x.shape, cuts.tolist(), strict=True))]
    if not sides.any():
        return x
    fill = None
    if mode == "constant":
        fill = 0 if value is None or not np.size(value) else xp.reshape(value, ()) if np.ndim(value) else value
    if xp is np:
        return np.pad(x, sides, mode) if fill is None else np.pad(x, sides, constant_values=fill)
    if mode in ("reflect", "wrap"):
        # ONNX lets the padding go round more than once.
        for axis in np.flatnonzero(sides.max(1) >= np.maximum(x.shape, 1)).tolist():
            x = ops.take(x, np.pad(np.arange(x.shape[axis]), sides[axis], mode), axis)
            sides[axis] = 0
    return ops.pad(x, sides[::-1].ravel(), _PAD_MODES[mode], fill)
