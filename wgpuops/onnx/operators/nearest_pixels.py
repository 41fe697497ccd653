"""Resize's nearest pixels along an axis whose length varies, worked out on the GPU for each call."""

from typing import Any

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.registry import counting
from wgpuops.ops import Array
from wgpuops.sizes import float_bits, rounded_to

# For each way of placing outputs: in halves of a pixel, what is added before dividing by the scale, and taken after.
HALVES = {"asymmetric": (0, 0), "half_pixel": (1, 1), "pytorch_half_pixel": (1, 1), "tf_half_pixel_for_nn": (1, 0)}
# Twice this, shifted as below, fits 63 bits.
MOST_PIXELS = 1 << 21


def nearest_pixels(old: int, new: int, scale: float, mode: str, reach: float) -> Array:
    """A position picks the pixel before it, unless it lies more than `reach` past that."""
    before, after = HALVES[mode]
    positions = _rounded_quotients(2 * counting(new) + before, rounded_to(32, scale)) * 0.5 - after / 2
    below = ops.floor(positions)
    return ops.clip(below.astype(np.int32) + (positions - below > reach), 0, old - 1)


def _rounded_quotients(dividends: Any, divisor: float) -> Array:
    """The last bit decides between two pixels, and a GPU's division may miss it. So this divides in integers."""
    significand = float_bits(divisor) % (1 << 23) + (1 << 23)
    shifted = ops.array(dividends) * (1 << 40)
    rest = shifted % significand * (1 << 22)
    digits = shifted // significand * (1 << 22) + rest // significand
    quotients: Array = (digits | (rest % significand != 0)).astype(np.float32) * (significand / divisor * 2.0**-62)
    return quotients
