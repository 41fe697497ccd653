"""Counting how many values fall in each bin."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
# From here on float32 holds no fractions.
_FAR = 1 << 23
_NEAR_WRAPPING = 2.0**62

_NOT_FINITE = Fault(
    "histogram: without a range the values and their span must be finite; extremes that are not: ", " of "
)
_FALLING = Fault("histogram: the edges must not fall, and one does after edge ", " of ")


class Histogram(NamedTuple):
    hist: Array
    bin_edges: Array


def _counted(op: str, bins: Array, weights: ArrayLike | None, length: int) -> Array:
    amounts = broadcast_to(ones((), INT32), bins.shape) if weights is None else as_array(op, weights)
    if amounts.shape != bins.shape:
        raise ValueError(f"{op}: weights must have the shape of the values, {bins.shape}; got {amounts.shape}")
    dtype = FLOAT32 if amounts.dtype.kind == "f" else summed_dtype(amounts.dtype)
    # No count passes the number of values, which int32 holds.
    totals = zeros(length, INT32 if weights is None else dtype)
    totals = combined(op, totals, 0, bins.reshape(bins.size), amounts.reshape(bins.size), "sum", from_end=False)
    return astype(totals, dtype) if weights is None else totals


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
    bins = numbers if isinstance(numbers, Array) else as_array(op, below(op, numbers, least))
    counts = _counted(op, bins, weights, least)
    if weights is None or counts.dtype == FLOAT32:
        return counts
    if (amounts := as_array(op, weights)).dtype.itemsize < INT64.itemsize:
        return astype(counts, FLOAT32)
    rough = _counted(op, bins, astype(amounts, FLOAT32), least)
    return where(abs(rough) < _NEAR_WRAPPING, astype(counts, FLOAT32), rough)


def _given_edges(bins: ArrayLike) -> Array | NDArray[Any]:
    edges = bins if type(bins) is Array else host_array("histogram", bins)
    if edges.ndim != 1 or edges.size < 2:
        raise ValueError(f"histogram: bins must be a count, or one axis of two edges or more; got shape {edges.shape}")
    if isinstance(edges, Array):
        checked = required(edges[1:], edges[:-1] <= edges[1:], arange(edges.size - 1), _FALLING, edges.size)
        return concatenate([edges[:1], checked])
    if not (edges[:-1] <= edges[1:]).all():
        raise ValueError(f"histogram: the edges must not fall, got {edges}")
    return np.asarray(bins) if isinstance(bins, np.ndarray | list | tuple) else edges


def _edges_between(limits: Any, count: int) -> NDArray[Any]:
    ends = [real("histogram", "range", end) for end in limits] if is_several(limits) else []
    if len(ends) != 2 or not (ends[0] <= ends[1] and math.isfinite(ends[1] - ends[0])):
        raise ValueError(f"histogram: range must be two finite numbers in order, got {limits!r}")
    margin = 0.5 * (ends[0] == ends[1])
    return np.linspace(ends[0] - margin, ends[1] + margin, count + 1)


def _edges_across(least: Array, greatest: Array, count: int) -> Array:
    low, high = astype(least, FLOAT32), astype(greatest, FLOAT32)
    margin, lost = where(low == high, 0.5, 0.0), astype(~isfinite(low), INT32) + ~isfinite(high)
    low, high = required(low - margin, isfinite(high - low), lost, _NOT_FINITE, 2), high + margin
    return concatenate([low + arange(count, dtype=FLOAT32) * ((high - low) / count), high[None]])


def _widths(edges: Any) -> Any:
    return edges[1:] - edges[:-1]


def _has_long_integers(values: Array) -> bool:
    return values.dtype.kind in "iu" and values.dtype.itemsize >= 4


class _Bins(NamedTuple):
    """The edges to report, and the `cuts` that `values` are compared with; `widths` if those do not give them."""

    edges: Array
    values: Array
    cuts: Array
    widths: NDArray[Any] | None = None


def _bins_across(values: Array, count: int) -> _Bins:
    low, high = reductions.min(values), reductions.max(values)
    if not _has_long_integers(values):
        return _Bins(edges := _edges_across(low, high, count), values, edges)
    # Integers far from zero, such as times, are measured from the nearer end, which keeps the digits that differ.
    origin = where(low >= _FAR, low, where(high <= -_FAR, high, 0) if values.dtype.kind == "i" else 0)
    cuts = _edges_across(low - origin, high - origin, count)
    return _Bins(cuts + astype(origin, FLOAT32), values - origin, cuts)


def _bins_at(values: Array, edges: Array | NDArray[Any]) -> _Bins:
    if isinstance(edges, Array):
        return _Bins(edges, values, edges)
    held = copy(edges)
    if (
        edges.dtype.kind != "f"
        or not _has_long_integers(values)
        or abs(edges[np.isfinite(edges)]).max(initial=0) < _FAR
    ):
        return _Bins(held, values, held)
    limits = np.iinfo(values.dtype if values.dtype.itemsize == 8 else INT64)
    if edges[-1] < limits.min:
        return _Bins(held, values, held)
    # An integer reaches an edge if it reaches the next whole number, and those compare exactly.
    whole = np.append(np.ceil(edges[:-1]), np.floor(edges[-1])).tolist()
    cuts = np.array([int(min(max(each, limits.min), limits.max)) for each in whole], limits.dtype)
    return _Bins(held, values, copy(cuts), _widths(edges))


def _bins_at_doubles(values: Array, edges: NDArray[Any]) -> _Bins:
    """A float32 reaches an edge if it reaches the next float32, and stays within the last as far as the one before."""
    with np.errstate(over="ignore"):
        cuts = edges.astype(FLOAT32)
    onward = np.append(np.full(edges.size - 1, np.inf), -np.inf).astype(FLOAT32)
    is_short = np.where(onward > 0, cuts < edges, cuts > edges)
    return _Bins(copy(edges), values, copy(np.where(is_short, np.nextafter(cuts, onward), cuts)), _widths(edges))


def _bins(values: Array, bins: ArrayLike, limits: Any) -> _Bins:
    if isinstance(bins, str):
        raise ValueError(f"histogram: bins must be a count or edges; np.histogram_bin_edges gives those for {bins!r}")
    if hasattr(bins, "__len__") and getattr(bins, "ndim", None) != 0:
        edges = _given_edges(bins)
        if isinstance(edges, np.ndarray) and edges.dtype == np.float64 and values.dtype.kind == "f":
            return _bins_at_doubles(values, edges)
        return _bins_at(values, edges)
    if (count := integer("histogram", "bins", bins, 1)) > MAX_BINS:
        raise ValueError(f"histogram: bins must be at most {MAX_BINS:,}, got {count:,}")
    if limits is None and values.size:
        return _bins_across(values, count)
    return _bins_at(values, _edges_between((0, 1) if limits is None else limits, count))


@composed
def histogram(
    x: ArrayLike, bins: ArrayLike = 10, range: Any = None, density: bool = False, weights: ArrayLike | None = None
) -> Histogram:
    """The count in each bin, and the bins' edges. A bin holds its left edge, and the last its right edge too."""
    op = "histogram"
    is_density = density is not None and flag(op, "density", density)
    edges, values, cuts, widths = _bins(as_array(op, x), bins, range)
    # Bin 0 takes whatever lies outside.
    found = apply(SEARCH, cuts[:-1], values, side="right", dtype=INT32)
    counts = _counted(op, where(values <= cuts[-1:].reshape(()), found, 0), weights, edges.size)[1:]
    if is_density:
        widths_now = astype(_widths(cuts) if widths is None else widths, FLOAT32)
        counts = counts / widths_now / astype(reductions.sum(counts), FLOAT32)
    return Histogram(counts, edges)
