"""Sorting, searching, and the distinct values of an array."""

from typing import Any

import numpy as np

from wgpuops.reference.registry import Tensor, definition, register, step


@definition
def argsort(x: Tensor, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Any:
    if axis is None:
        x, axis = x.ravel(), 0
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


@definition
def sort(x: Tensor, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Any:
    return np.flip(np.sort(x, axis), axis) if descending else np.sort(x, axis)


@step
def first_places(x: Tensor, axis: int, descending: bool, k: int) -> Any:
    return argsort(x, axis, descending=descending).take(np.arange(k), axis)


@definition
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    indices = first_places(input, dim, largest, k)
    return np.take_along_axis(input, indices, dim), indices


@step
def search(table: Tensor, sought: Tensor, side: Any, dtype: Any) -> Any:
    return np.searchsorted(table, sought, side)


def _sized(values: Tensor, size: int | None, fill: Any) -> Any:
    return values if size is None else np.append(values, np.full(size, fill, values.dtype))[:size]


@definition
def nonzero(x: Tensor, *, size: int | None = None, fill_value: int = 0) -> Any:
    return tuple(_sized(indices, size, fill_value) for indices in np.nonzero(x))


@definition
def flatnonzero(x: Tensor, *, size: int | None = None, fill_value: int = 0) -> Any:
    return _sized(np.flatnonzero(x), size, fill_value)


@step
def true_positions(mask: Tensor, size: int) -> Any:
    return flatnonzero(mask, size=size, fill_value=-1)


@step
def coordinate(positions: Tensor, stride: Tensor, length: Tensor, fill: Tensor) -> Any:
    return np.where(positions < 0, fill, positions // stride % length)


@definition
def unique_all(x: Tensor, *, size: int | None = None) -> Any:
    values, _, inverse, counts = np.unique(x, True, True, True, equal_nan=False)
    firsts = argsort(x, None)[np.cumsum(counts) - counts]
    if size and values.size:
        values, firsts = _sized(values, size, values[-1]), _sized(firsts, size, argsort(x, None)[-1])
    return values[:size], firsts[:size], inverse.reshape(x.shape), _sized(counts, size, 0)


register("unique_values", lambda x, size=None: unique_all(x, size=size)[0])
register("unique_inverse", lambda x, size=None: unique_all(x, size=size)[::2])
register("unique_counts", lambda x, size=None: unique_all(x, size=size)[::3])
register("isin", lambda x1, x2, invert=False: np.isin(x1, x2, invert=invert))
register("searchsorted", np.searchsorted)
