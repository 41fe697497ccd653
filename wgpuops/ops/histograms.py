"""Counting how many values fall in each bin."""

import math
from typing import Any, NamedTuple

import numpy as np

from wgpuops.ops import reductions
from wgpuops.ops.arguments import flag, integer, is_several, real
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import as_array, astype, copy, ones, zeros
from wgpuops.ops.dispatch import ArrayLike, apply
from wgpuops.ops.dtypes import BOOL, FLOAT32, INT32, INT64, host_array, summed_dtype
from wgpuops.ops.gathering import concatenate
from wgpuops.ops.masks import value_now
from wgpuops.ops.pointwise import isfinite, where
from wgpuops.ops.positions import below, index_array, required
from wgpuops.ops.ranges import arange
from wgpuops.ops.scattering import combined
from wgpuops.ops.shaping import broadcast_to
from wgpuops.ops.sorting import SEARCH
from wgpuops.ops.wrappers import composed
from wgpuops.runtime.launch import Fault

# Float32 holds no more evenly spaced edges than this.
MAX_BINS = 1 << 24

_NOT_FINITE = Fault(
    "histogram: the values must be finite unless a range is given, and ", " of their extremes is not, out of "
)
_FALLING = Fault("histogram: the edges must not fall, and one does after edge ", " of ")


class Histogram(NamedTuple):
    hist: Array
    bin_edges: Array


def _counted(op: str, bins: Array, weights: ArrayLike | None, length: int) -> Array:
    amounts = broadcast_to(ones((), INT64), bins.shape) if weights is None else as_array(op, weights)
    if amounts.shape != bins.shape:
        raise ValueError(f"{op}: weights must have the shape of the values, {bins.shape}; got {amounts.shape}")
    totals = zeros(length, FLOAT32 if amounts.dtype.kind == "f" else summed_dtype(amounts.dtype))
    return combined(op, totals, 0, bins.reshape(bins.size), amounts.reshape(bins.size), "sum")


@composed
def bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0, *, size: int | None = None) -> Array:
    """How often each integer from 0 up occurs, or the sum of its weights. With `size`, all must be below that."""
    op, least = "bincount", integer("bincount", "minlength", minlength, 0)
    numbers = index_array(op, astype(x, INT32) if getattr(x, "dtype", None) == BOOL else x)
    if numbers.ndim != 1:
        raise ValueError(f"{op}: expected one axis, got shape {numbers.shape}")
    if size is not None:
        least = max(least, integer(op, "size", size, 0))
    elif numbers.size:
        greatest = numbers.max()
        known = value_now(op, greatest, "give it as `size`") if isinstance(greatest, Array) else int(greatest)
        least = max(least, known + 1)
    counts = _counted(op, as_array(op, below(op, numbers, least)), weights, least)
    return counts if weights is None or counts.dtype == FLOAT32 else astype(counts, FLOAT32)


def _given_edges(bins: ArrayLike) -> Array:
    edges = bins if type(bins) is Array else host_array("histogram", bins)
    if edges.ndim != 1 or edges.size < 2:
        raise ValueError(f"histogram: bins must be a count, or one axis of two edges or more; got shape {edges.shape}")
    if isinstance(edges, Array):
        checked = required(edges[1:], edges[:-1] <= edges[1:], arange(edges.size - 1), _FALLING, edges.size)
        return concatenate([edges[:1], checked])
    if not (edges[:-1] <= edges[1:]).all():
        raise ValueError(f"histogram: the edges must not fall, got {edges}")
    return copy(edges)


def _even_edges(values: Array, count: int, limits: Any) -> Array:
    if count > MAX_BINS:
        raise ValueError(f"histogram: bins must be at most {MAX_BINS:,}, got {count:,}")
    if limits is not None or not values.size:
        ends = [real("histogram", "range", end) for end in limits] if is_several(limits) else []
        ends = [0.0, 1.0] if limits is None else ends
        if len(ends) != 2 or not (ends[0] <= ends[1] and math.isfinite(ends[1] - ends[0])):
            raise ValueError(f"histogram: range must be two finite numbers in order, got {limits!r}")
        margin = 0.5 * (ends[0] == ends[1])
        return astype(np.linspace(ends[0] - margin, ends[1] + margin, count + 1), FLOAT32)
    low, high = (astype(extreme(values), FLOAT32) for extreme in (reductions.min, reductions.max))
    margin_now, lost = where(low == high, 0.5, 0.0), astype(~isfinite(low), INT32) + ~isfinite(high)
    low, high = required(low - margin_now, lost == 0, lost, _NOT_FINITE, 2), high + margin_now
    return concatenate([low + arange(count, dtype=FLOAT32) * ((high - low) / count), high[None]])


@composed
def histogram(
    x: ArrayLike, bins: ArrayLike = 10, range: Any = None, density: bool = False, weights: ArrayLike | None = None
) -> Histogram:
    """The count in each bin, and the bins' edges. A bin holds its left edge, and the last its right edge too."""
    op, values = "histogram", as_array("histogram", x)
    is_density = density is not None and flag(op, "density", density)
    is_even = not hasattr(bins, "__len__") or not getattr(bins, "ndim", 1)
    edges = _even_edges(values, integer(op, "bins", bins, 1), range) if is_even else _given_edges(bins)
    # Bin 0 takes whatever lies outside.
    found = apply(SEARCH, edges[:-1], values, side="right", dtype=INT32)
    counts = _counted(op, where(values <= edges[-1:].reshape(()), found, 0), weights, edges.size)[1:]
    if is_density:
        counts = counts / astype(edges[1:] - edges[:-1], FLOAT32) / astype(reductions.sum(counts), FLOAT32)
    return Histogram(counts, edges)
