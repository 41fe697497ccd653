"""ONNX Runtime's own operators of attention, which its optimiser and its builder of language models leave in files."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, Literal

from wgpuops import ops
from wgpuops.onnx.operators.attention import angles_at, attend, merged_heads, rotated, split_heads
from wgpuops.onnx.operators.caches import Growing, Past, SlidingWindow, appended, length_of
from wgpuops.onnx.operators.products import affine
from wgpuops.onnx.operators.registry import Refused, Static, integers, operator
from wgpuops.onnx.operators.scattering import written_at
from wgpuops.ops import Array
from wgpuops.ops.positions import below


def _angles(cosines: Array, sines: Array, positions: Any, count: int) -> list[Array]:
    """Rows of the tables, for each sample's positions or for `count` from one position on."""
    if isinstance(positions, Array):
        positions = positions if positions.ndim > 1 else positions.reshape(1, 1) + ops.arange(count)
        return angles_at(positions, cosines, sines)
    if positions + count > cosines.shape[0]:
        raise IndexError(f"position {positions + count - 1} is out of range: cos_cache has {cosines.shape[0]} rows")
    return [each[None, positions : positions + count] for each in (cosines, sines)]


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
    if positions.shape not in ((), (1,), (each_token := (heads.shape[0], heads.shape[2]))):
        raise ValueError(f"position_ids must be one offset or have shape {each_token}, got shape {positions.shape}")
    cosines, sines = _angles(cosines, sines, positions, heads.shape[2])
    result = rotated(heads, cosines, sines, interleaved, rotary_embedding_dim or 2 * cosines.shape[-1])
    return merged_heads(result) if x.ndim == 3 else result


def _written(past: Past, new: Array, starts: Any, total: int) -> Array:
    """A cache with room to spare keeps its length, and any other grows to `total`."""
    if isinstance(past, Growing):
        return appended(past, new, 2)
    past = new[:, :, :0] if past is None else past
    roomy = ops.pad(past, (0, 0, 0, total - past.shape[2])) if total > past.shape[2] else past
    return written_at(roomy, new, starts, 2) if new.size else roomy


def _refuse_empty_window(attributes: Mapping[str, Any], _: Sequence[Any]) -> str | None:
    return "local_window_size=0" if attributes.get("local_window_size") == 0 else None


@operator("com.microsoft.GroupQueryAttention", refusal=_refuse_empty_window)
def group_query_attention(
    query: Array,
    key: Array | None,
    value: Array | None,
    past_key: Past,
    past_value: Past,
    seqlens_k: Array,
    total_sequence_length: Static,
    cosines: Array | None = None,
    sines: Array | None = None,
    positions: Array | None = None,
    bias: Array | None = None,
    sinks: Array | None = None,
    k_scale: Refused = None,
    v_scale: Refused = None,
    query_gain: Array | None = None,
    key_gain: Array | None = None,
    query_seqlens: Refused = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: Literal[0, 1] = 1,
    do_rotary: Literal[0, 1] = 0,
    k_norm_epsilon: float | None = None,
    k_quant_type: Literal["NONE"] = "NONE",
    kv_cache_bit_width: Literal[0] = 0,
    local_window_size: int = -1,
    q_norm_epsilon: float | None = None,
    qk_norm_epsilon: float = 1e-6,
    qk_output: Literal[0] = 0,
    rotary_interleaved: Literal[0, 1] = 0,
    scale: float = 0.0,
    sliding_window_cache: Literal[0, 1] = 0,
    smooth_softmax: Literal[-1, 0, 1] = 0,
    softcap: float = 0.0,
    v_quant_type: Literal["NONE"] = "NONE",
) -> tuple[Array, ...]:
    """`seqlens_k` holds each sample's last position. Caches that are `Growing` need neither that nor the total."""
    if key is None or value is None:
        packed = split_heads(query, num_heads + 2 * kv_num_heads)
        q, k, v = packed[:, :num_heads], packed[:, num_heads:-kv_num_heads], packed[:, -kv_num_heads:]
    else:
        q, k, v = split_heads(query, num_heads), split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    starts: Any
    count, ends, behind = q.shape[2], None, None
    # A layer that shares an earlier one's cache has no keys of its own.
    if k.shape[2] != count and (k.shape[2] or past_key is None or sliding_window_cache):
        raise ValueError(f"query and key must have one length, got shapes {query.shape} and {k.shape}")
    if isinstance(past_key, Growing):
        starts, total = past_key.length, past_key.length + count
    else:
        (total,), held = integers(total_sequence_length), length_of(past_key, 2)
        lasts: Any = seqlens_k.reshape(-1)
        if not sliding_window_cache and total > held:  # Or a mask longer than the past would attend to padding.
            lasts = below("seqlens_k, for this past and these new keys", lasts, held + k.shape[2], "position")
        ends = lasts + 1
        # A first prompt is padded on the right.
        starts, behind = (0, 0) if count == total else (ends[:, None] - count, None)

    if query_gain is not None:
        q = ops.rms_norm(q, q.shape[3:], query_gain, q_norm_epsilon or qk_norm_epsilon)
    if key_gain is not None:
        k = ops.rms_norm(k, k.shape[3:], key_gain, k_norm_epsilon or qk_norm_epsilon)
    if do_rotary:
        if cosines is None or sines is None:
            raise ValueError("do_rotary needs cos_cache and sin_cache")
        places = starts + ops.arange(count) if isinstance(starts, Array) else starts
        if positions is not None:  # Of a first prompt's, ONNX Runtime reads only the first.
            places = positions[0, 0] if count == total else positions[:, :count]
        cosines, sines = _angles(cosines, sines, places, count)
        q, k = (rotated(x, cosines, sines, rotary_interleaved, 2 * cosines.shape[-1]) if x.size else x for x in (q, k))

    settings: dict[str, Any] = {
        "window": (local_window_size - 1 if local_window_size > 0 else -1, 0 if causal else -1),
        "scale": scale or None,
        "softcap": max(softcap, 0.0),
        "sinks": ops.zeros(num_heads) if sinks is None and smooth_softmax == 1 else sinks,
    }
    if sliding_window_cache:
        assert ends is not None
        window = SlidingWindow(past_key, local_window_size, starts + ends[:, None] * 0, ends[:, None], count)
        (seen_keys, k), (seen_values, v) = window.advanced(past_key, k), window.advanced(past_value, v)
        result = attend(q, seen_keys, seen_values, *window.masks(bias), **settings)[0]
    else:
        k, v = _written(past_key, k, starts, total), _written(past_value, v, starts, total)
        bias = None if bias is None else bias[..., :total]
        result = attend(q, k[:, :, :total], v[:, :, :total], bias, lengths=ends, behind=behind, **settings)[0]
    return merged_heads(result).astype(query.dtype), k, v


def _padding_bias(mask: Array | None, bias: Array | None, query: Array, keys: int, penalty: float) -> Array | None:
    """ONNX Runtime does not hide a padded key, but adds `penalty` to its score."""
    if mask is None:
        return bias
    batch, queries = query.shape[0], query.shape[2]
    if mask.shape in ((batch,), (2 * batch,)):
        ends, *starts = mask.reshape(-1, batch, 1, 1, 1)
        kept = ops.arange(keys) < ends
        kept = kept & (ops.arange(keys) >= starts[0]) if starts else kept
    elif mask.shape in ((batch, keys), (batch, 1), (1, 1), (batch, queries, keys)):
        kept = (mask[:, None] if mask.ndim == 3 else mask[:, None, None]) > 0
    else:
        raise ValueError(
            f"the mask must hold each sample's end, those and then their starts, or have shape {(batch, keys)} or "
            f"{(batch, queries, keys)}; got shape {mask.shape}"
        )
    padding = ops.where(kept, 0.0, penalty)
    return padding if bias is None else padding + bias


def _parts(x: Array, widths: Sequence[int]) -> list[Array]:
    if sum(widths) != x.shape[-1]:
        raise ValueError(f"shape {x.shape} does not split into a query, key and value of widths {list(widths)}")
    return [x[..., start:stop] for start, stop in pairwise([0, *accumulate(widths)])]


@operator("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    query: Array,
    key: Array | None = None,
    value: Array | None = None,
    shifts: Array | None = None,
    mask: Array | None = None,
    bias: Array | None = None,
    past_key: Past = None,
    past_value: Past = None,
    past_sequence_length: Refused = None,
    cache_indirection: Refused = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: Literal[0, 1] = 0,
    outputs: int,
) -> tuple[Array, ...]:
    if query.ndim == 5:
        heads = list(query.transpose(3, 0, 2, 1, 4))
    elif key is not None and key.ndim == 5:
        heads = [split_heads(query, num_heads), *key.transpose(3, 0, 2, 1, 4)]
    elif key is not None and value is not None:
        heads = [split_heads(each, num_heads) for each in (query, key, value)]
    else:
        raise ValueError("it needs a key and a value, or those packed in five axes")
    if shifts is not None:
        # Keys and values that come split into heads are an earlier call's, and have had theirs added.
        shifted = 1 if key is not None and key.ndim == 4 else 3
        for place, part in enumerate(_parts(shifts, [num_heads * each.shape[3] for each in heads])[:shifted]):
            heads[place] = heads[place] + part.reshape(num_heads, 1, -1)
    q, k, v = heads
    if unidirectional and q.shape[2] != k.shape[2] and q.shape[2] > 1:
        # ONNX Runtime's providers each line these up in a way of their own.
        raise ValueError(f"unidirectional needs a new key for each query, got shapes {q.shape} and {k.shape}")
    k, v = appended(past_key, k, 2), appended(past_value, v, 2)
    bias = _padding_bias(mask, bias, q, k.shape[2], mask_filter_value)
    window = -1, 0 if unidirectional else -1
    result, *stages = attend(q, k, v, bias, window=window, scale=scale or None, in_stages=outputs > 3)
    return merged_heads(result).astype(q.dtype), k, v, *(each.astype(q.dtype) for each in stages[2:3])


@operator("com.microsoft.Attention")
def projected_attention(
    x: Array,
    weights: Array,
    shifts: Array | None = None,
    mask: Array | None = None,
    past: Past = None,
    bias: Array | None = None,
    past_sequence_length: Refused = None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: Literal[0, 1] = 0,
    outputs: int,
) -> tuple[Array, ...]:
    """Its cache holds the keys and then the values."""
    parts = _parts(affine(x, weights.T, shifts), qkv_hidden_sizes or [weights.shape[1] // 3] * 3)
    q, k, v = (split_heads(each, num_heads) for each in parts)
    presents = [appended(past, ops.stack([k, v]), 3)] if past is not None or outputs > 1 else []
    k, v = presents[0] if presents else (k, v)
    bias = _padding_bias(mask, bias, q, k.shape[2], mask_filter_value)
    result = attend(q, k, v, bias, window=(-1, 0 if unidirectional else -1), scale=scale or None)[0]
    return merged_heads(result), *presents
