"""Operators that give a copy of an array with some elements replaced, or combined with others."""

from typing import Any, Literal

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.indexing import element_key, row_key
from wgpuops.onnx.operators.registry import Value, laid_along, operator, widened
from wgpuops.ops import Array
from wgpuops.ops.arguments import axis_index
from wgpuops.ops.dtypes import summed_dtype
from wgpuops.ops.positions import below
from wgpuops.ops.scattering import combine_at
from wgpuops.sizes import same

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]

_COMBINATIONS: dict[str, tuple[Any, str]] = {
    "add": (np.add, "sum"),
    "mul": (np.multiply, "prod"),
    "max": (np.maximum, "amax"),
    "min": (np.minimum, "amin"),
}


def _scattered(xp: Any, x: Any, key: tuple[Any, ...], updates: Any, reduction: str) -> Any:
    if reduction == "mean":
        wide = widened(x) if x.dtype.kind == "f" else x.astype(summed_dtype(x.dtype))
        counts = _scattered(xp, xp.ones(x.shape, np.int32), key, np.int32(1), "add")
        quotient = xp.divide if x.dtype.kind == "f" else xp.floor_divide
        return quotient(_scattered(xp, wide, key, updates, "add"), counts.astype(wide.dtype))
    result = xp.array(x if reduction == "none" else widened(x))
    if reduction == "none":
        result[key] = updates
    elif xp is np:
        _COMBINATIONS[reduction][0].at(result, key, updates)
    else:
        combine_at(result, key, updates, _COMBINATIONS[reduction][1])
    return result


@operator("ScatterND", moves=True)
def scatter_nd(xp: Any, x: Value, indices: Value, updates: Value, *, reduction: Reduction = "none") -> Any:
    wanted = (*indices.shape[:-1], *x.shape[indices.shape[-1] :])
    if updates.shape != wanted:
        raise ValueError(f"updates must have shape {wanted}, got {updates.shape}")
    return _scattered(xp, x, row_key(indices), updates, reduction)


@operator("ScatterElements", "Scatter", moves=True)
def scatter_elements(
    xp: Any, x: Value, indices: Value, updates: Value, *, axis: int, reduction: Reduction = "none"
) -> Any:
    if updates.shape != indices.shape:
        raise ValueError(f"updates of shape {updates.shape} must have the indices' shape {indices.shape}")
    return _scattered(xp, x, element_key(x, indices, axis), updates, reduction)


def written_at(cache: Array, update: Array, starts: Any, axis: int, wraps: bool = False) -> Array:
    """A copy with each sample's update along `axis`, from that sample's own start on."""
    places = ops.arange(update.shape[axis]) + ops.reshape(starts, (-1, 1))
    if same(update.shape, (*cache.shape[:axis], 1, *cache.shape[axis + 1 :])) and not wraps:
        # One position is chosen as the cache is copied, with no dispatch of its own.
        place = ops.reshape(below("scatter", places, cache.shape[axis]), laid_along(0, cache.ndim))
        return ops.where(ops.arange(cache.shape[axis]).reshape(laid_along(axis, cache.ndim)) == place, update, cache)
    # A negative start must not count from the end.
    places = places % cache.shape[axis] if wraps else ops.where(places < 0, places - cache.shape[axis], places)
    result = ops.array(cache)
    ops.moveaxis(result, axis, 1)[ops.arange(cache.shape[0])[:, None], places] = ops.moveaxis(update, axis, 1)
    return result


@operator("TensorScatter", moves=True)
def tensor_scatter(
    cache: Array, update: Array, starts: Value = None, *, axis: int, mode: Literal["linear", "circular"]
) -> Array:
    if not (axis := axis_index("TensorScatter", axis, cache.shape)):
        raise ValueError("axis 0 is the batch's, and cannot be the sequence's")
    return written_at(cache, update, np.int64(0) if starts is None else starts, axis, mode == "circular")
