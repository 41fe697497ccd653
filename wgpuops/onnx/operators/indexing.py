"""Operators that pick elements by index, and padding."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.registry import Static, Value, along, integers, laid_along, operator, with_scalars
from wgpuops.ops import Array
from wgpuops.ops.arguments import axis_index, axis_indices

_PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}


@operator("Gather", moves=True)
def gather(xp: Any, x: Value, indices: Value, *, axis: int) -> Any:
    axis = axis_index("Gather", axis, x.shape)
    size = x.shape[axis]
    if isinstance(indices, np.ndarray) and indices.size and -size <= indices.min() <= indices.max() < size:
        run = indices.ravel() % size
        if (np.diff(run) == 1).all():
            view = x[along(axis, slice(int(run[0]), int(run[-1]) + 1))]
            return view.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    return xp.take(x, indices, axis)


def _flat_positions(xp: Any, coordinates: Sequence[Any], sizes: Sequence[int]) -> Any:
    """Positions in C order. A coordinate out of range gives a position out of range, never another element's."""
    if math.prod(sizes) >= 1 << 31:
        raise ValueError(f"positions in shape {tuple(sizes)} do not fit in int32")
    flat, inside = 0, True
    for coordinate, size in zip(coordinates, sizes, strict=True):
        inside = inside & (coordinate >= -size) & (coordinate < size)
        flat = flat * size + coordinate + (coordinate < 0) * size
    return (xp if isinstance(flat, Array) else np).where(inside, flat, math.prod(sizes))


def _counting(axis: int, shape: Sequence[int]) -> Any:
    return np.arange(shape[axis]).reshape(laid_along(axis, len(shape)))


@operator("GatherElements", moves=True)
def gather_elements(xp: Any, x: Value, indices: Value, *, axis: int) -> Any:
    axis = axis_index("GatherElements", axis, x.shape)
    if indices.ndim != x.ndim:
        raise ValueError(f"indices of shape {indices.shape} must have as many axes as shape {x.shape}")
    coordinates = [indices if each == axis else _counting(each, indices.shape) for each in range(x.ndim)]
    return xp.take(x, _flat_positions(xp, coordinates, x.shape))


def _rows_named(xp: Any, x: Any, indices: Any, batch_dims: int = 0) -> tuple[Any, Any]:
    """`x` with the axes that `indices` names made into one, and positions along that."""
    depth = batch_dims + indices.shape[-1]
    coordinates = [_counting(axis, indices.shape[:-1]) for axis in range(batch_dims)]
    coordinates += [indices[..., each] for each in range(indices.shape[-1])]
    rows = xp.reshape(x, (math.prod(x.shape[:depth]), *x.shape[depth:]))
    return rows, _flat_positions(xp, coordinates, x.shape[:depth])


@operator("GatherND", moves=True)
def gather_nd(xp: Any, x: Value, indices: Value, *, batch_dims: int = 0) -> Any:
    return xp.take(*_rows_named(xp, x, indices, batch_dims), 0)


@operator("ScatterND", moves=True)
def scatter_nd(xp: Any, x: Value, indices: Static, updates: Value, *, reduction: Literal["none"] = "none") -> Any:
    """What PyTorch makes of assigning to a slice."""
    rows, targets = _rows_named(xp, x, indices)
    sources = np.arange(len(rows))
    sources[targets.ravel()] = len(rows) + np.arange(targets.size)
    both = xp.concatenate([rows, xp.reshape(updates, (targets.size, *rows.shape[1:]))], 0)
    return xp.take(both, sources, 0).reshape(x.shape)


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
