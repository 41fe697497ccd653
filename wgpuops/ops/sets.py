"""The distinct values of an array, and membership among them."""

from functools import cached_property
from typing import NamedTuple

from wgpuops.ops.arguments import flag, integer
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import as_array, astype, full, ones, zeros
from wgpuops.ops.dispatch import ArrayLike
from wgpuops.ops.dtypes import BOOL, FLOAT16, FLOAT32, INT64
from wgpuops.ops.gathering import concatenate, take
from wgpuops.ops.masks import true_positions
from wgpuops.ops.pointwise import isnan, minimum, where
from wgpuops.ops.scans import cumsum
from wgpuops.ops.sorting import argsort, searchsorted, sort
from wgpuops.ops.wrappers import composed


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


class Runs:
    """An array's runs of equal values, once it is sorted. Each fact about them is worked out when it is asked for."""

    def __init__(self, op: str, x: ArrayLike, size: int | None, *, tracked: bool, equal_nan: bool = False) -> None:
        """Only if the elements are `tracked` are there `indices` and `inverse_indices`."""
        self.op, self.source, self.equal_nan = op, as_array(op, x), equal_nan
        self.size = None if size is None else integer(op, "size", size, 0)
        if self.size and not self.source.size:
            raise ValueError(f"{op}: an empty array has no value to fill a size of {size} with")
        flat = self.source.reshape(self.source.size)
        if tracked:
            self.order = argsort(flat)
        self.ordered = take(flat, self.order, 0) if tracked else sort(flat)

    @cached_property
    def _changes(self) -> Array:
        """Whether a run starts at each position. One more starts at the end."""
        earlier, later, edge = self.ordered[:-1], self.ordered[1:], ones(1, BOOL)
        differs = (earlier != later) & ~isnan(earlier) if self.equal_nan else earlier != later
        return concatenate([edge, differs, edge]) if self.source.size else edge

    @cached_property
    def _edges(self) -> Array:
        found = true_positions(self.op, self._changes, None if self.size is None else self.size + 1)
        return found if self.size is None else where(found < 0, self.source.size, found)

    @cached_property
    def _starts(self) -> Array:
        return self._edges[:-1] if not self.size else minimum(self._edges[:-1], self.source.size - 1)

    @property
    def values(self) -> Array:
        return take(self.ordered, self._starts, 0)

    @property
    def counts(self) -> Array:
        return astype(self._edges[1:] - self._edges[:-1], INT64)

    @property
    def indices(self) -> Array:
        return take(self.order, self._starts, 0)

    @property
    def inverse_indices(self) -> Array:
        numbers = zeros(self.source.size, INT64)
        numbers[self.order] = cumsum(self._changes[:-1]) - 1
        return numbers.reshape(self.source.shape)


@composed
def unique_values(x: ArrayLike, *, size: int | None = None) -> Array:
    """The distinct values in order; no two NaNs are equal. With `size` they are cut short, or the last repeats."""
    return Runs("unique_values", x, size, tracked=False).values


@composed
def unique_counts(x: ArrayLike, *, size: int | None = None) -> UniqueCounts:
    """The distinct values, and how often each occurs. One that only fills up `size` has a count of 0."""
    runs = Runs("unique_counts", x, size, tracked=False)
    return UniqueCounts(runs.values, runs.counts)


@composed
def unique_inverse(x: ArrayLike, *, size: int | None = None) -> UniqueInverse:
    """The distinct values, and which of them each element is."""
    runs = Runs("unique_inverse", x, size, tracked=True)
    return UniqueInverse(runs.values, runs.inverse_indices)


@composed
def unique_all(x: ArrayLike, *, size: int | None = None) -> UniqueAll:
    """The distinct values, where each first occurs, which of them each element is, and how often each occurs."""
    runs = Runs("unique_all", x, size, tracked=True)
    return UniqueAll(runs.values, runs.indices, runs.inverse_indices, runs.counts)


def _widened(x: Array) -> Array:
    """Beside float16, a Python number would be rounded to it."""
    return astype(x, FLOAT32) if x.dtype == FLOAT16 else x


@composed
def isin(x1: ArrayLike, x2: ArrayLike, *, invert: bool = False) -> Array:
    """Whether each element of x1 equals any of x2, or with `invert` none."""
    is_inverted = flag("isin", "invert", invert)
    if isinstance(x2, int | float):
        held = _widened(as_array("isin", x1))
        return held != x2 if is_inverted else held == x2
    table = _widened(sort(x2, None)) if isinstance(x1, int | float) else sort(x2, None)
    sought = x1 if isinstance(x1, int | float) else as_array("isin", x1)
    if not table.size:
        return full(getattr(sought, "shape", ()), is_inverted)
    nearest = take(table, searchsorted(table[:-1], sought), 0)
    return nearest != sought if is_inverted else nearest == sought
