"""Matrix products, Einsum and attention."""

import functools
from typing import Any, Literal

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.registry import Value, operator, precise, widened
from wgpuops.ops import Array, Quantized
from wgpuops.ops.attention import masked_attention


def swap_last(x: Array) -> Array:
    return x.swapaxes(-1, -2) if x.ndim > 1 else x


@operator("MatMul")
def matmul(a: Array, b: Array) -> Array:
    return ops.matmul(a, b)


@operator("Gemm")
def gemm(a: Array, b: Array, c: Array | None = None, *, alpha: float, beta: float, transA: int, transB: int) -> Array:
    return affine(swap_last(a) if transA else a, b if transB else swap_last(b), c, alpha, beta)


def affine(x: Array, weight: Array | Quantized, addend: Array | None, alpha: float = 1, beta: float = 1) -> Array:
    """`alpha * x @ weight.T + beta * addend`, rounded to float16 only at the end."""
    addend = addend if beta else None
    if x.dtype.kind != "f":
        assert isinstance(weight, Array)
        product, (alpha, beta) = x @ weight.T, (int(each) if each == int(each) else each for each in (alpha, beta))
    elif alpha == 1 and (addend is None or (beta == 1 and addend.shape == weight.shape[:1])):
        return ops.linear(x, weight, addend)
    else:
        product = ops.linear(precise(x), weight)
    product = product if alpha == 1 else product * alpha
    if addend is None:
        return product
    return product + ops.broadcast_to(addend if beta == 1 else widened(addend) * beta, product.shape)


@operator("Einsum")
def einsum(*operands: Array, equation: str) -> Array:
    return ops.einsum(equation, *operands)


def split_heads(x: Array, count: int) -> Array:
    """[batch, heads, length, size], from that or from [batch, length, heads * size]."""
    if x.ndim == 4:
        return x
    if x.ndim != 3 or count < 1:
        raise ValueError(f"expected four axes, or three and a number of heads, got shape {x.shape} and {count} heads")
    return x.reshape(*x.shape[:2], count, x.shape[2] // count).transpose(0, 2, 1, 3)


def merged_heads(x: Array) -> Array:
    return x.transpose(0, 2, 1, 3).reshape(len(x), x.shape[2], x.shape[1] * x.shape[3])


def _masks(mask: Array | None, keys: int, allowed: list[Any]) -> tuple[Any, Any]:
    """What to add to the scores, and where all conditions hold. Keys past the end of a mask are hidden."""
    if mask is not None and mask.shape[-1] < keys:
        allowed = [*allowed, ops.less(np.arange(keys), mask.shape[-1])]
        mask = ops.pad(mask, (0, keys - mask.shape[-1]))
    if mask is not None and mask.dtype == bool:
        mask, allowed = None, [*allowed, mask]
    return mask, functools.reduce(ops.logical_and, allowed) if allowed else None


@operator("Attention")
def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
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
    behind: Any = 0
    if past_key is not None:
        k, v, behind = ops.concatenate([past_key, k], 2), ops.concatenate([past_value, v], 2), past_key.shape[2]
    keys, allowed = np.arange(k.shape[2]), []
    if lengths is not None:
        behind = lengths[:, None, None, None] - q.shape[2]
        allowed.append(ops.less(keys, lengths[:, None, None, None]))
    fused = not softcap and outputs < 4
    plainly_causal = bool(is_causal) and fused and mask is None and past_key is None and lengths is None
    plainly_causal &= max(left_window_size, right_window_size) < 0
    own_places = np.arange(q.shape[2])[:, None] + behind
    if (is_causal or right_window_size >= 0) and not plainly_causal:
        allowed.append(ops.less_equal(keys, own_places + (0 if is_causal else right_window_size)))
    if left_window_size >= 0:
        allowed.append(ops.greater_equal(keys, own_places - left_window_size))
    bias, keep = _masks(mask, k.shape[2], allowed)

    stages = []
    if fused:
        settings = {"is_causal": plainly_causal, "scale": scale, "enable_gqa": q.shape[1] != k.shape[1]}
        result = masked_attention(q, k, v, bias, keep=keep, zero_rows="masked", **settings)  # type: ignore[arg-type]
    else:
        owners = np.arange(q.shape[1]) * k.shape[1] // q.shape[1]
        scores = precise(q) @ swap_last(ops.take(k, owners, 1)) * (q.shape[3] ** -0.5 if scale is None else scale)
        capped = ops.tanh(scores / softcap) * softcap if softcap else scores
        biased = capped if bias is None else capped + bias
        biased = biased if keep is None else ops.where(keep, biased, -np.inf)
        weights = ops.where(ops.max(biased, -1, keepdims=True) == -np.inf, 0.0, ops.softmax(biased))
        result = weights @ ops.take(v, owners, 1)
        stages.append((scores, capped, biased, weights)[qk_matmul_output_mode])
    return merged_heads(result) if query.ndim == 3 else result, k, v, *stages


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
    turned = rotary_embedding_dim or heads.shape[3]
    outer, half = heads.shape[:3], turned // 2
    cosines, sines = (each if positions is None else ops.take(each, positions, 0) for each in (cosines, sines))
    # With an axis for the two members of each pair, reversing that axis gives each element its partner.
    shape, spread = ((half, 2), (..., None)) if interleaved else ((2, half), (..., None, slice(None)))
    pairs = precise(heads[..., :turned]).reshape(*outer, *shape)
    partners = pairs[..., ::-1] if interleaved else pairs[..., ::-1, :]
    signs = np.array([-1, 1] if interleaved else [[-1], [1]], np.float32)
    result = pairs * cosines[:, None, :, :half][spread] + partners * signs * sines[:, None, :, :half][spread]
    result = result.reshape(*outer, turned)
    if turned < heads.shape[3]:
        result = ops.concatenate([result, heads[..., turned:]], 3)
    return merged_heads(result) if x.ndim == 3 else result
