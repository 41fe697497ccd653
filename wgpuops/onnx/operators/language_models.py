"""ONNX Runtime's own operators, which its optimiser and its builder of language models leave in files."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.normalization import layer_normalization, rms_normalization
from wgpuops.onnx.operators.products import attention, merged_heads, rotary_embedding, split_heads
from wgpuops.onnx.operators.registry import Static, integers, operator, precise
from wgpuops.onnx.operators.scattering import written_at
from wgpuops.ops import Array


def _sum(*terms: Array | None) -> Array:
    first, *others = (each for each in terms if each is not None)
    return sum(others, precise(first))


@operator("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def gelu(x: Array, bias: Array | None = None) -> Array:
    return ops.gelu(_sum(x, bias)).astype(x.dtype)


@operator("com.microsoft.FastGelu")
def fast_gelu(x: Array, bias: Array | None = None) -> Array:
    return ops.gelu(_sum(x, bias), "tanh").astype(x.dtype)


@operator("com.microsoft.QuickGelu")
def quick_gelu(x: Array, *, alpha: float = 1.702) -> Array:
    return (x * ops.sigmoid(precise(x) * alpha)).astype(x.dtype)


@operator("SimplifiedLayerNormalization")
def simplified_norm(x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Array:
    return rms_normalization(x, scale, axis=axis, epsilon=epsilon, stash_type=stash_type).astype(scale.dtype)


@operator("com.microsoft.SkipLayerNormalization")
def skip_norm(
    x: Array,
    skip: Array,
    scale: Array,
    shift: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Array, ...]:
    total = _sum(x, skip, bias)
    result, *statistics = layer_normalization(total, scale, shift, axis=-1, epsilon=epsilon, stash_type=1, outputs=3)
    return result.astype(x.dtype), *statistics, total.astype(x.dtype)


@operator("com.microsoft.SkipSimplifiedLayerNormalization")
def simplified_skip_norm(
    x: Array, skip: Array, scale: Array, bias: Array | None = None, *, epsilon: float = 1e-12
) -> tuple[Array, ...]:
    total = _sum(x, skip, bias)
    factor = ops.rsqrt(ops.mean(ops.square(total), -1, keepdims=True) + epsilon)
    return simplified_norm(total, scale, epsilon=epsilon), ops.zeros(factor.shape), factor, total.astype(x.dtype)


def _rotated(heads: Array, cosines: Array, sines: Array, positions: Array, interleaved: int, width: int = 0) -> Array:
    settings = {"interleaved": interleaved, "rotary_embedding_dim": width or 2 * cosines.shape[1]}
    return rotary_embedding(heads, cosines, sines, positions, **settings).astype(heads.dtype)


@operator("com.microsoft.RotaryEmbedding")
def rotary(
    x: Array,
    positions: Array,
    cosines: Array,
    sines: Array,
    *,
    interleaved: int = 0,
    is_packed_batching: Literal[0] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: Literal[1] = 1,
) -> Array:
    heads = split_heads(x, num_heads or x.shape[-1] // (2 * cosines.shape[1]))
    if positions.ndim < 2:  # One number is the first position.
        positions = positions.reshape(1, 1) + ops.arange(heads.shape[2])
    result = _rotated(heads, cosines, sines, positions, interleaved, rotary_embedding_dim)
    return merged_heads(result) if x.ndim == 3 else result


def _refuse_later_inputs(_: Mapping[str, Any], constants: Sequence[Any]) -> str | None:
    return "head sinks or a quantised cache" if any(each is not None for each in constants[11:]) else None


@operator("com.microsoft.GroupQueryAttention", refusal=_refuse_later_inputs)
def group_query_attention(
    query: Array,
    key: Array | None,
    value: Array | None,
    past_key: Array | None,
    past_value: Array | None,
    last: Array,
    total: Static,
    cosines: Array | None = None,
    sines: Array | None = None,
    positions: Array | None = None,
    bias: Array | None = None,
    *later: Array | None,
    num_heads: int,
    kv_num_heads: int,
    do_rotary: int = 0,
    local_window_size: int = -1,
    qk_output: Literal[0] = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: Literal[-1, 0] = -1,
    softcap: float = 0.0,
) -> tuple[Array, ...]:
    """`last` holds each sample's last position. The caches may have room to spare, or grow to `total`."""
    if any(each is not None for each in later):
        raise ValueError("head sinks and quantised caches are not supported")
    if key is None or value is None:
        packed = split_heads(query, num_heads + 2 * kv_num_heads)
        q, k, v = packed[:, :num_heads], packed[:, num_heads:-kv_num_heads], packed[:, -kv_num_heads:]
    else:
        q, k, v = split_heads(query, num_heads), split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    (length,), count, ends = integers(total), q.shape[2], last.reshape(-1, 1) + 1
    # A first prompt is padded on the right.
    starts = ends * 0 if count == length else ends - count
    places = starts + ops.arange(count)
    if do_rotary:
        if cosines is None or sines is None:
            raise ValueError("do_rotary needs cos_cache and sin_cache")
        q, k = (
            _rotated(x, cosines, sines, places if positions is None else positions, rotary_interleaved) for x in (q, k)
        )

    def present(past: Array | None, new: Array) -> Array:
        past = new[:, :, :0] if past is None else past
        return written_at(ops.pad(past, (0, 0, 0, max(length - past.shape[2], 0))), new, starts, 2)

    k, v = present(past_key, k), present(past_value, v)
    seen = ops.arange(length)
    allowed = (seen <= places[..., None]) & (seen < ends[..., None])
    allowed = allowed if local_window_size < 0 else allowed & (seen > places[..., None] - local_window_size)
    mask = allowed[:, None] if bias is None else ops.where(allowed[:, None], bias[..., :length], -np.inf)
    settings: dict[str, Any] = {"is_causal": 0, "qk_matmul_output_mode": 0, "softcap": softcap, "scale": scale or None}
    result = attention(q, k[:, :, :length], v[:, :, :length], mask, **settings, outputs=1)[0]
    return merged_heads(result).astype(query.dtype), k, v
