"""ONNX Runtime's own operators that stand for several of the standard's. Its optimiser leaves them in files."""

from typing import Any, Literal

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators import elementwise
from wgpuops.onnx.operators.normalization import layer_normalization, rms_normalization
from wgpuops.onnx.operators.products import gemm, swap_last
from wgpuops.onnx.operators.registry import operator, precise
from wgpuops.ops import Array
from wgpuops.ops.arguments import axis_index
from wgpuops.ops.positions import below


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
def simplified_norm(
    x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1, outputs: int
) -> tuple[Array, ...]:
    result = rms_normalization(x, scale, axis=axis, epsilon=epsilon, stash_type=stash_type).astype(scale.dtype)
    if outputs == 1:
        return (result,)
    axes = tuple(range(axis_index("axis", axis, x.shape), x.ndim))
    return result, ops.rsqrt(ops.mean(ops.square(precise(x)), axes, keepdims=True) + epsilon)


def _residual(x: Array, skip: Array, bias: Array | None, outputs: int) -> Array:
    """A sum that is an output is stored once, in its own dtype."""
    total = _sum(x, skip, bias)
    return total.astype(x.dtype) if outputs > 3 else total


@operator("com.microsoft.SkipLayerNormalization")
def skip_norm(
    x: Array,
    skip: Array,
    scale: Array,
    shift: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float = 1e-12,
    outputs: int,
) -> tuple[Array, ...]:
    total = _residual(x, skip, bias, outputs)
    result, *statistics = layer_normalization(total, scale, shift, axis=-1, epsilon=epsilon, stash_type=1, outputs=3)
    return result.astype(x.dtype), *statistics, total


@operator("com.microsoft.SkipSimplifiedLayerNormalization")
def simplified_skip_norm(
    x: Array, skip: Array, scale: Array, bias: Array | None = None, *, epsilon: float = 1e-12, outputs: int
) -> tuple[Array, ...]:
    total = _residual(x, skip, bias, outputs)
    result, factor = simplified_norm(total, scale, epsilon=epsilon, outputs=2)
    return result, ops.zeros(factor.shape), factor, total


@operator("com.microsoft.EmbedLayerNormalization")
def embedding_norm(
    ids: Array,
    segments: Array | None,
    word_table: Array,
    position_table: Array,
    segment_table: Array | None,
    scale: Array,
    shift: Array,
    mask: Array | None = None,
    positions: Array | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Array, ...]:
    """The norm, each sample's length, and the sum."""
    positions = ops.arange(ids.shape[1]) if positions is None else positions
    lookups = ((word_table, ids), (position_table, positions), (segment_table, segments))
    total = _sum(
        *(
            ops.take(table, below("embedding", rows, table.shape[0]), 0)
            for table, rows in lookups
            if table is not None and rows is not None
        )
    )
    lengths = ops.zeros(ids.shape[0]) if mask is None else ops.sum(mask == 1, 1)
    result = ops.layer_norm(total, total.shape[-1:], scale, shift, epsilon)
    return result.astype(scale.dtype), lengths.astype(np.int32), total.astype(scale.dtype)


def oriented(x: Array, *, transposed: int, batch_inside: int) -> Array:
    """An operand of FusedMatMul, as MatMul would take it."""
    x = ops.moveaxis(x, 0, -2) if batch_inside else x
    return swap_last(x) if transposed else x


@operator("com.microsoft.FusedMatMul")
def fused_matmul(
    a: Array,
    b: Array,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Array:
    left = oriented(a, transposed=transA, batch_inside=transBatchA)
    right = oriented(b, transposed=transB, batch_inside=transBatchB)
    return left @ right if alpha == 1 else (precise(left) @ right * alpha).astype(a.dtype)


@operator("com.microsoft.FusedGemm")
def fused_gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    activation: Literal["", "Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "Tanh", "Softplus"] = "",
    activation_alpha: float = 0.0,
    activation_beta: float = 0.0,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    x = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    if activation == "LeakyRelu":
        x = ops.leaky_relu(x, activation_alpha)
    elif activation == "HardSigmoid":
        x = elementwise.hard_sigmoid(x, alpha=activation_alpha, beta=activation_beta)
    elif activation:
        x = getattr(ops, activation.lower())(x)
    return x.astype(a.dtype)
