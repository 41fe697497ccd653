"""The standard's Attention and RotaryEmbedding, and what every operator of attention shares."""

import functools
from typing import Any, Literal

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.caches import Past, appended, length_of
from wgpuops.onnx.operators.products import swap_last
from wgpuops.onnx.operators.registry import Value, operator, precise
from wgpuops.ops import Array
from wgpuops.ops.attention import masked_attention
from wgpuops.ops.positions import below
from wgpuops.sizes import same


def split_heads(x: Array, count: int) -> Array:
    """[batch, heads, length, size], from that or from [batch, length, heads * size]."""
    if x.ndim == 4:
        return x
    if x.ndim != 3 or count < 1:
        raise ValueError(f"expected four axes, or three and a number of heads, got shape {x.shape} and {count} heads")
    return x.reshape(*x.shape[:2], count, x.shape[2] // count).transpose(0, 2, 1, 3)


def merged_heads(x: Array) -> Array:
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], x.shape[1] * x.shape[3])


def attend(
    query: Array,
    key: Array,
    value: Array,
    bias: Array | None = None,
    keep: Array | None = None,
    *,
    lengths: Array | None = None,
    behind: int | None = None,
    window: tuple[int, int] = (-1, -1),
    scale: float | None = None,
    softcap: float = 0.0,
    sinks: Array | None = None,
    in_stages: bool = False,
) -> tuple[Array, ...]:
    """Attention over split heads. `in_stages` adds the scores as scaled, capped and masked, and their softmax.

    Each sample has `lengths` valid keys. The first query's own key has `behind` others before it, or else the last
    query's is the last valid one. A query sees a `window` of keys before and after its own, where -1 sets no limit.
    `sinks` holds a score for each head, which takes a share of the softmax as a key with no value would.
    """
    queries, keys, (before, after) = query.shape[2], key.shape[2], window
    is_fused = not (softcap or in_stages) and sinks is None
    causal: Any = is_fused and after == 0 and ("end" if behind is None else same(behind, 0))
    allowed = [] if keep is None else [keep]
    if lengths is not None and not is_fused:
        allowed.append(ops.arange(keys) < lengths[:, None, None, None])
    if before >= 0 or (after >= 0 and not causal):
        valid = keys if lengths is None else lengths[:, None, None, None]
        ahead = ops.arange(keys) - (ops.arange(queries)[:, None] + (valid - queries if behind is None else behind))
        allowed += [ahead >= -before] * (before >= 0) + [ahead <= after] * (after >= 0 and not causal)
    keep = functools.reduce(ops.logical_and, allowed) if allowed else None
    if is_fused:
        settings: dict[str, Any] = {"is_causal": causal, "scale": scale, "enable_gqa": query.shape[1] != key.shape[1]}
        counts = None if lengths is None else lengths[:, None]
        return (
            masked_attention(query, key, value, bias, keep=keep, key_lengths=counts, zero_rows="masked", **settings),
        )

    if query.shape[1] % key.shape[1]:
        raise ValueError(f"{query.shape[1]} query heads cannot share {key.shape[1]} key heads")

    def by_key_head(x: Array, other: Array) -> Array:
        product = x.reshape(x.shape[0], key.shape[1], query.shape[1] // key.shape[1], *x.shape[2:]) @ other[:, :, None]
        return product.reshape(*x.shape[:3], other.shape[3])

    scores = by_key_head(precise(query), swap_last(key)) * (query.shape[3] ** -0.5 if scale is None else scale)
    capped = ops.tanh(scores / softcap) * softcap if softcap else scores
    masked = capped if bias is None else capped + bias
    masked = masked if keep is None else ops.where(keep, masked, -np.inf)
    rivals = masked
    if sinks is not None:
        rivals = ops.concatenate([masked, ops.broadcast_to(sinks[:, None, None], (*masked.shape[:3], 1))], 3)
    weights = ops.where(ops.max(rivals, -1, keepdims=True) == -np.inf, 0.0, ops.softmax(rivals))[..., :keys]
    if lengths is not None:  # Whatever a cache holds past its end, it must not count.
        value = ops.where(ops.arange(keys)[:, None] < lengths[:, None, None, None], value, 0)
    return by_key_head(weights, value), scores, capped, masked, weights


def _masks(mask: Array | None, keys: int) -> tuple[Array | None, Array | None]:
    """What to add to the scores, and where they are kept. Keys past the end of a mask are hidden."""
    keep = None
    if mask is not None and mask.shape[-1] < keys:
        mask, keep = ops.pad(mask, (0, keys - mask.shape[-1])), ops.arange(keys) < mask.shape[-1]
    return (None, mask) if mask is not None and mask.dtype == bool else (mask, keep)


@operator("Attention")
def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    past_key: Past = None,
    past_value: Past = None,
    lengths: Array | None = None,
    *,
    is_causal: int,
    qk_matmul_output_mode: Literal[0, 1, 2, 3],
    softcap: float,
    kv_num_heads: int = 0,
    q_num_heads: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    scale: float | None = None,
    softmax_precision: int = 1,
    outputs: int,
) -> tuple[Array, ...]:
    q, k, v = split_heads(query, q_num_heads), split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    ends_alike = lengths is not None or (past_key is not None and q.shape[2] == k.shape[2])
    behind = None if ends_alike else length_of(past_key, 2)
    k, v = appended(past_key, k, 2), appended(past_value, v, 2)
    settings: dict[str, Any] = {"lengths": lengths, "behind": behind, "scale": scale, "softcap": softcap}
    window = left_window_size, 0 if is_causal else right_window_size
    result, *stages = attend(q, k, v, *_masks(mask, k.shape[2]), window=window, in_stages=outputs > 3, **settings)
    return merged_heads(result) if query.ndim == 3 else result, k, v, *stages[qk_matmul_output_mode:][:1]


def angles_at(positions: Any, cosines: Array, sines: Array) -> list[Array]:
    """A negative position must not count from the tables' end."""
    rows = below("rotary embedding", positions, cosines.shape[0], "position")
    return [ops.take(each, rows, 0) for each in (cosines, sines)]


def rotated(heads: Array, cosines: Array, sines: Array, interleaved: int, width: int) -> Array:
    """The angles are [batch, length, pairs], for the first `width` elements of each head."""
    if width % 2 or width > 2 * cosines.shape[-1]:
        raise ValueError(f"angles of shape {cosines.shape} cannot turn {width} elements of a head")
    angles = (each[:, None, :, : width // 2] for each in (cosines, sines))
    return ops.rotary_embedding(heads, *angles, interleaved=bool(interleaved))


@operator("RotaryEmbedding")
def rotary_embedding(
    x: Array,
    cosines: Array,
    sines: Array,
    positions: Value = None,
    *,
    interleaved: int,
    rotary_embedding_dim: int,
    num_heads: int = 0,
) -> Array:
    heads = split_heads(x, num_heads)
    if positions is not None:
        cosines, sines = angles_at(positions, cosines, sines)
    result = rotated(heads, cosines, sines, interleaved, rotary_embedding_dim or heads.shape[3])
    return merged_heads(result) if x.ndim == 3 else result
