"""Resampling one axis with a filter of any width, from a table of taps and weights."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.ops import reductions
from wgpuops.ops.arrays import Array
from wgpuops.ops.gathering import take
from wgpuops.ops.pointwise import where


def filtered(
    x: Array, axis: int, positions: NDArray[Any], radius: int, stretch: float, cubic_a: float, inside_only: bool
) -> Array:
    """x at `positions`, in float32. The filter, linear for radius 1 and cubic for 2, is `stretch` times as wide.

    Taps past either end are left out if `inside_only`, and otherwise repeat that end.
    """
    size, reach = int(x.shape[axis]), math.ceil(radius * stretch)
    taps = np.floor(positions)[:, None] + np.arange(1 - reach, reach + 1)
    distance = np.minimum(np.abs(taps - positions[:, None]) / stretch, radius)
    weights = 1 - distance
    if radius == 2:
        far = cubic_a * (distance - 1) * (distance - 2) ** 2
        weights = np.where(distance > 1, far, weights * (1 + distance - (cubic_a + 2) * distance**2))
    if inside_only:
        weights = weights * ((taps >= 0) & (taps < size))
    totals = weights.sum(1, keepdims=True)
    weights = (weights / np.where(totals, totals, 1)).reshape(*weights.shape, *[1] * (x.ndim - axis - 1))
    taken = take(x, np.clip(taps, 0, size - 1).astype(np.int32), axis)
    # An infinity must not reach the outputs that give it no weight.
    return reductions.sum(where(weights != 0, taken * weights.astype(np.float32), 0.0), axis + 1)
