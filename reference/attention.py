"""Scaled dot-product attention, and the rotary embedding of its queries and keys."""

from typing import Any

import numpy as np

from wgpuops.reference.norms import softmax
from wgpuops.reference.registry import Tensor, definition, step


@definition
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    is_causal: bool | str = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    keep: Tensor | None = None,
    fill: Tensor | None = None,
    zero_rows: str = "masked",
    key_lengths: Any = None,
) -> Any:
    """`keep`, `fill` and `zero_rows` are those of `masked_attention`, which is the same op."""
    if enable_gqa:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], axis=-3) for x in (key, value))
    scores = query @ key.swapaxes(-1, -2) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if attn_mask is not None:
        scores = np.where(attn_mask, scores, -np.inf) if attn_mask.dtype == bool else scores + attn_mask
    if keep is not None:
        scores = np.where(keep, scores, -np.inf if fill is None else fill)
    rows, places = np.arange(scores.shape[-2])[:, None], np.arange(scores.shape[-1])
    lengths = np.asarray(len(places) if key_lengths is None else key_lengths, np.int64)[..., None, None]
    scores, value = np.where(places < lengths, scores, -np.inf), np.where(places[:, None] < lengths, value, 0)
    if is_causal:
        scores = np.where(places <= (rows + lengths - len(rows) if is_causal == "end" else rows), scores, -np.inf)
    weights = softmax(scores)
    # By default a query that may attend to nothing gives zeros, as in PyTorch.
    zeroed = {"none": False, "masked": np.all(scores == -np.inf, -1, keepdims=True), "nan": np.isnan(weights)}
    return np.where(zeroed[zero_rows], 0, weights) @ value


@definition
def rotary_embedding(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Any:
    half = np.shape(cos)[-1]
    real, imaginary = (
        (np.s_[0 : 2 * half : 2], np.s_[1 : 2 * half : 2]) if interleaved else (np.s_[:half], np.s_[half : 2 * half])
    )
    turned = x.copy()
    turned[..., real] = x[..., real] * cos - x[..., imaginary] * sin
    turned[..., imaginary] = x[..., imaginary] * cos + x[..., real] * sin
    return turned


@step
def rotate(x: Tensor, partner: Tensor, cos: Tensor, sin: Tensor, sign: Tensor) -> Any:
    return x * cos + partner * sign * sin
