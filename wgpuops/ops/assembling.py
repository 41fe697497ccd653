"""New arrays put together from the elements of others: stacked, repeated, rolled, padded or shuffled."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wgpuops.ops.arguments import axis_index, checked_shape, integer, integers, one_of
from wgpuops.ops.arranging import broadcast_arrays, expand_dims, laid_along, sliced
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import as_array, astype, copy
from wgpuops.ops.dispatch import ArrayLike
from wgpuops.ops.dtypes import INT64
from wgpuops.ops.gathering import concatenate, take
from wgpuops.ops.masks import value_now
from wgpuops.ops.padding import pad
from wgpuops.ops.pointwise import clip, minimum
from wgpuops.ops.positions import below, index_array
from wgpuops.ops.ranges import arange
from wgpuops.ops.scans import cumsum
from wgpuops.ops.shaping import broadcast_to
from wgpuops.ops.sorting import searchsorted
from wgpuops.ops.wrappers import composed

_MOST_REPEATS = 1 << 32
# NumPy's name for each mode, and PyTorch's if it has one.
_PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular", "symmetric": None}


@composed
def stack(arrays: Sequence[ArrayLike], axis: int = 0) -> Array:
    """Join arrays of one shape along a new axis."""
    if not (arrays.ndim if isinstance(arrays, Array | np.ndarray) else isinstance(arrays, Sequence)):
        raise TypeError(f"stack: expected a sequence of arrays, got {type(arrays).__name__}")
    along = integer("stack", "axis", axis)
    return concatenate([expand_dims(each, along) for each in arrays], along)


@composed
def tile(x: ArrayLike, repetitions: Any) -> Array:
    """The whole array, repeated along each of its last axes as many times as `repetitions` says."""
    held, counts = as_array("tile", x), integers("tile", "repetitions", repetitions, 0)
    counts = (1,) * (held.ndim - len(counts)) + counts
    view = held._view.broadcast_to((1,) * (len(counts) - held.ndim) + held.shape)
    shape = checked_shape("tile", [count * size for count, size in zip(counts, view.shape, strict=True)])
    for axis in reversed(range(len(counts))):
        view = view.insert(axis, counts[axis])
    return copy(held._viewed(view)).reshape(shape)


@composed
def repeat(x: ArrayLike, repeats: ArrayLike, axis: int | None = None, *, size: int | None = None) -> Array:
    """Each element, repeated along `axis` or in the flattened array. `repeats` is one count, or one for each.

    With `size`, that axis is cut short to it, or its last element fills it up.
    """
    op, held = "repeat", as_array("repeat", x)
    held = held.reshape(held.size) if axis is None else held
    along = 0 if axis is None else axis_index(op, integer(op, "axis", axis), held.shape)
    length = held.shape[along]
    if size is None and not hasattr(repeats, "__len__"):
        count = integer(op, "repeats", repeats, 0)
        shape = checked_shape(op, (*held.shape[:along], length * count, *held.shape[along + 1 :]))
        return copy(held._viewed(held._view.insert(along + 1, count))).reshape(shape)
    counts = below(op, index_array(op, repeats), _MOST_REPEATS - 1, "a count of")
    if counts.shape not in ((), (1,), (length,)):
        raise ValueError(f"{op}: repeats must be one count or {length}, got shape {counts.shape}")
    ends = astype(cumsum(broadcast_to(counts, (length,))), INT64, copy=False)
    if size is not None:
        total = integer(op, "size", size, 0)
    elif isinstance(counts, np.ndarray):
        total = int(np.broadcast_to(counts, length).sum())
    else:
        total = value_now(op, ends[-1], "give it as `size`") if length else 0
    return take(held, searchsorted(ends[:-1], arange(total), "right"), along)


@composed
def roll(x: ArrayLike, shift: Any, axis: Any = None) -> Array:
    """The elements moved on by `shift` along each axis named, or in C order; those that pass the end come round."""
    op, held = "roll", as_array("roll", x)
    if axis is None:
        return roll(held.reshape(held.size), shift, 0).reshape(held.shape)
    shifts, axes = integers(op, "shift", shift), integers(op, "axis", axis)
    shifts, axes = shifts * len(axes) if len(shifts) == 1 else shifts, axes * len(shifts) if len(axes) == 1 else axes
    if len(shifts) != len(axes):
        raise ValueError(f"{op}: shift {shift} and axis {axis} must be as many, unless one is a single number")
    result = held
    for steps, each in zip(shifts, axes, strict=True):
        along = axis_index(op, each, held.shape)
        cut = -steps % max(held.shape[along], 1)
        result = concatenate([sliced(result, along, cut, None), sliced(result, along, 0, cut)], along)
    return result if axes else copy(held)


@composed
def meshgrid(*arrays: ArrayLike, indexing: str = "xy") -> tuple[Array, ...]:
    """For each vector, its value at every point of their grid. With "xy" the first two swap axes; with "ij" none do."""
    axes = list(range(len(arrays)))
    if one_of("meshgrid", "indexing", indexing, ("xy", "ij")) == "xy":
        axes[:2] = axes[:2][::-1]
    laid = [laid_along(as_array("meshgrid", each), axis, len(axes)) for each, axis in zip(arrays, axes, strict=True)]
    return tuple(map(copy, broadcast_arrays(*laid)))


def numpy_pad(x: Array, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Array:
    """`np.pad`, whose widths start from the first axis and may be wider than the array."""
    op = "pad"
    mode = one_of(op, "mode", mode, tuple(_PAD_MODES))
    widths = [integers(op, "pad_width", each, 0) for each in _for_each_side("pad_width", pad_width, x.ndim)]
    values = _for_each_side("constant_values", constant_values, x.ndim)
    if mode == "constant" and any(value != values[0][0] for pair in values for value in pair):
        for axis, ((before, after), (first, last)) in enumerate(zip(widths, values, strict=True)):
            later = (0, 0) * (x.ndim - 1 - axis)
            x = pad(pad(x, (*later, before, 0), value=first), (*later, 0, after), value=last)
        return x
    for axis, (before, after) in enumerate(widths):
        if mode != "constant" and max(before, after) >= (x.shape[axis] if _PAD_MODES[mode] else 1):
            x, widths[axis] = take(x, _sources(x.shape[axis], before, after, mode), axis), (0, 0)
    sides = [side for pair in reversed(widths) for side in pair]
    return pad(x, sides, _PAD_MODES[mode] or "constant", values[0][0] if mode == "constant" and x.ndim else None)


def _for_each_side(name: str, given: Any, ndim: int) -> list[list[Any]]:
    try:
        pairs: list[list[Any]] = np.broadcast_to(np.array(given, object), (ndim, 2)).tolist()
    except ValueError:
        raise ValueError(f"pad: {name} must be one number, one pair or {ndim} pairs, got {given!r}") from None
    return pairs


def _sources(size: int, before: int, after: int, mode: str) -> Array:
    places = arange(-before, size + after)
    if mode in ("edge", "wrap"):
        return clip(places, 0, size - 1) if mode == "edge" else places % size
    period = 2 * size if mode == "symmetric" else max(2 * size - 2, 1)
    return minimum(places % period, (-int(mode == "symmetric") - places) % period)


def _shuffled(x: Array, split: tuple[int, ...], order: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    """The last three axes split into five, which are put in another order and joined again."""
    batch = x.shape[:-3]
    parts = x.reshape((*batch, *split)).transpose([*range(len(batch)), *(len(batch) + axis for axis in order)])
    return copy(parts).reshape((*batch, *shape))


@composed
def pixel_shuffle(input: ArrayLike, upscale_factor: int) -> Array:
    """(..., C * r * r, H, W) as (..., C, H * r, W * r): each run of channels becomes a block of pixels."""
    op = "pixel_shuffle"
    side, x = integer(op, "upscale_factor", upscale_factor, 1), as_array(op, input)
    if x.ndim < 3 or x.shape[-3] % side**2:
        raise ValueError(f"{op}: input must have shape (..., C, H, W) with C a multiple of {side}**2, got {x.shape}")
    channels, (height, width) = x.shape[-3] // side**2, x.shape[-2:]
    return _shuffled(x, (channels, side, side, height, width), (0, 3, 1, 4, 2), (channels, height * side, width * side))


@composed
def pixel_unshuffle(input: ArrayLike, downscale_factor: int) -> Array:
    """What `pixel_shuffle` undoes."""
    op = "pixel_unshuffle"
    side, x = integer(op, "downscale_factor", downscale_factor, 1), as_array(op, input)
    if x.ndim < 3 or x.shape[-2] % side or x.shape[-1] % side:
        raise ValueError(f"{op}: input must have shape (..., C, H, W) with H and W multiples of {side}, got {x.shape}")
    channels, height, width = x.shape[-3], x.shape[-2] // side, x.shape[-1] // side
    return _shuffled(x, (channels, height, side, width, side), (0, 2, 4, 1, 3), (channels * side**2, height, width))
