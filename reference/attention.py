"""Scaled dot-product attention."""

from typing import Any

import numpy as np

from wgpuops.reference.norms import softmax
from wgpuops.reference.registry import Tensor, definition


@definition
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    keep: Tensor | None = None,
    fill: Tensor | None = None,
    zero_rows: str = "masked",
) -> Any:
    """The last three are those of `masked_attention`, which is the same op."""
    if enable_gqa:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], axis=-3) for x in (key, value))
    scores = query @ key.swapaxes(-1, -2) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if attn_mask is not None:
        scores = np.where(attn_mask, scores, -np.inf) if attn_mask.dtype == bool else scores + attn_mask
    if keep is not None:
        scores = np.where(keep, scores, -np.inf if fill is None else fill)
    if is_causal:
        scores = np.where(np.tri(scores.shape[-2], scores.shape[-1], dtype=np.bool_), scores, -np.inf)
    weights = softmax(scores)
    # By default a query that may attend to nothing gives zeros, as in PyTorch.
    zeroed = {"none": False, "masked": np.all(scores == -np.inf, -1, keepdims=True), "nan": np.isnan(weights)}
    return np.where(zeroed[zero_rows], 0, weights) @ value
