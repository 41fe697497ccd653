"""Drawing one class from each row of logits, as a language model chooses its next token."""

from typing import Any

import numpy as np

from wgpuops.ops import pointwise, reductions
from wgpuops.ops.arguments import float_dtype, integer, real
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import as_array
from wgpuops.ops.dispatch import ArrayLike, operand
from wgpuops.ops.dtypes import FLOAT32
from wgpuops.ops.gathering import take_aligned
from wgpuops.ops.normalization import softmax
from wgpuops.ops.random_numbers import random_uniform
from wgpuops.ops.scans import cumsum
from wgpuops.ops.sorting import topk
from wgpuops.ops.wrappers import composed

_OP = "sample_logits"
# Half the step between uniform numbers. Zero has no logarithm.
_LEAST_FRACTION = 2.0**-25
_LEAST_TEMPERATURE = 1e-20


def _setting(name: str, value: Any, most: float) -> Array | float:
    """A number from 0 to `most`, or an array that holds one. One on the GPU is clipped to that, with NaN as 0."""
    if isinstance(value, Array | np.ndarray):
        if value.ndim:
            raise ValueError(f"{_OP}: {name} must be one number, got shape {value.shape}")
        if isinstance(value, Array):
            return pointwise.where(value > 0, pointwise.minimum(value.astype(FLOAT32), most), 0.0)
        value = operand(_OP, value).item()
    if not 0 <= (number := real(_OP, name, value)) <= most:
        raise ValueError(f"{_OP}: {name} must be from 0 to {most:g}, got {value}")
    return number


@composed
def sample_logits(
    logits: ArrayLike,
    temperature: ArrayLike = 1.0,
    *,
    top_k: int | None = None,
    top_p: ArrayLike | None = None,
    seed: ArrayLike,
) -> Array:
    """An index along the last axis, drawn with the probabilities `softmax(logits / temperature)`. At 0, the argmax.

    Only the `top_k` likeliest can be drawn, and of those the fewest whose probabilities add up to `top_p`.
    """
    scores = as_array(_OP, logits)
    float_dtype(_OP, scores._view)
    if not scores.ndim or not scores.shape[-1]:
        raise ValueError(f"{_OP}: logits must have shape (..., classes) with at least one class, got {scores.shape}")
    heat, share = _setting("temperature", temperature, 1e20), _setting("top_p", 1.0 if top_p is None else top_p, 1.0)
    classes = scores.shape[-1]
    kept = classes if top_k is None else min(integer(_OP, "top_k", top_k, 1), classes)
    if isinstance(heat, float) and not heat:
        return reductions.argmax(scores, -1)

    places, is_cut = None, isinstance(share, Array) or share < 1
    if is_cut or kept < classes:
        scores, places = topk(scores, kept)
    # Measured from the greatest, logits are small enough that adding noise to them does not round it away.
    top = reductions.max(scores, -1, keepdims=True) if places is None else scores[..., :1]
    scores = scores.astype(FLOAT32) - pointwise.where(pointwise.isfinite(top), top, 0)
    if is_cut:
        divisor = (
            pointwise.maximum(heat, _LEAST_TEMPERATURE) if isinstance(heat, Array) else max(heat, _LEAST_TEMPERATURE)
        )
        chances = softmax(scores / divisor)
        before = cumsum(chances, -1) - chances
        scores = pointwise.where((before < share) | (before <= 0), scores, -np.inf)
    # The greatest of the logits plus Gumbel noise falls on each class as often as the softmax says.
    fractions = pointwise.maximum(random_uniform(scores.shape, seed=seed), _LEAST_FRACTION)
    drawn: Array = reductions.argmax(scores - heat * pointwise.log(-pointwise.log(fractions)), -1)
    return drawn if places is None else take_aligned(places, drawn[..., None], places.ndim - 1)[..., 0]
