"""Quantising and dequantising arrays. Quantised weights that stay quantised are found by onnx/weights.py."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from wgpuops import ops
from wgpuops.onnx.dtypes import NARROW, numpy_dtype
from wgpuops.onnx.operators.elementwise import type_attribute
from wgpuops.onnx.operators.registry import Described, HostArray, Refused, Weight, along, laid_along, operator, precise
from wgpuops.ops import Array, Quantized
from wgpuops.ops.arguments import axis_index
from wgpuops.sizes import ceil_div


def _with_parameters(
    x: Array, scale: Array, zero: Array | None, axis: int, block_size: int, function: Callable[..., Array]
) -> Array:
    """`function(x, scale, zero)` in float32, with one scale for all of x, for each position on an axis, or block."""
    parameters = [precise(scale), ops.zeros(scale.shape) if zero is None else precise(zero)]
    if scale.size == 1:
        return function(precise(x), *(each.reshape(()) for each in parameters))
    axis = axis_index("axis", axis, x.shape)
    head, size, tail = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    wanted = (*head, ceil_div(size, block_size), *tail) if block_size else (size,)
    if any(each.shape != wanted for each in parameters):
        raise ValueError(f"scale and zero point must have shape {wanted} for shape {x.shape}, got {scale.shape}")
    if not block_size:
        return function(precise(x), *(each.reshape(laid_along(axis, x.ndim)) for each in parameters))
    if size % block_size:
        return function(precise(x), *(ops.take(each, np.arange(size) // block_size, axis) for each in parameters))
    blocks = x.reshape(*head, size // block_size, block_size, *tail)
    return function(precise(blocks), *(each[along(axis + 1, None)] for each in parameters)).reshape(x.shape)


@operator("DequantizeLinear", refusal=type_attribute("output_dtype"))
def dequantize(
    x: Array, scale: Array, zero: Array | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Array:
    result = _with_parameters(x, scale, zero, axis, block_size, lambda x, scale, zero: (x - zero) * scale)
    return result.astype(numpy_dtype(output_dtype) if output_dtype else scale.dtype)


def _refuse_narrow(attributes: Mapping[str, Any], constants: Sequence[HostArray | None]) -> str | None:
    if any(each is not None and each.dtype in NARROW for each in constants):
        return "a result of fewer than 8 bits"
    return type_attribute("output_dtype")(attributes, constants)


@operator("QuantizeLinear", refusal=_refuse_narrow)
def quantize(
    x: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Array:
    dtype = zero.dtype if zero is not None else numpy_dtype(output_dtype) if output_dtype else np.dtype(np.uint8)
    divided_in = numpy_dtype(precision) if precision else scale.dtype
    limits = np.iinfo(dtype)

    def nearest(x: Array, scale: Array, zero: Array) -> Array:
        return ops.clip(ops.round((x / scale).astype(divided_in)) + zero, limits.min, limits.max)

    return _with_parameters(x, scale, zero, axis, block_size, nearest).astype(dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize(x: Array) -> tuple[Array, Array, Array]:
    least, greatest = ops.minimum(ops.min(x), 0.0), ops.maximum(ops.max(x), 0.0)
    scale = ops.where(greatest == least, 1.0, (greatest - least) / 255)
    zero = ops.clip(ops.round(-least / scale), 0, 255).astype(np.uint8)
    return quantize(x, scale, zero), scale, zero


def less_zero_point(x: Array, zero: Array | None, by_row: bool = False) -> Array:
    x = x.astype(np.int32)
    if zero is None:
        return x
    return x - (zero[:, None] if by_row and zero.ndim == 1 and x.ndim > 1 else zero)


@operator("MatMulInteger")
def integer_matmul(a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None) -> Array:
    return less_zero_point(a, a_zero, by_row=True) @ less_zero_point(b, b_zero)


@operator("com.microsoft.MatMulIntegerToFloat")
def scaled_integer_matmul(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    a_zero: Array | None = None,
    b_zero: Array | None = None,
    bias: Array | None = None,
) -> Array:
    return scaled_sums(integer_matmul(a, b, a_zero, b_zero), a_scale, b_scale, bias)


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(a: Array, b: Array, scale: Array, zero: Array | None = None, bias: Array | None = None) -> Array:
    codes, own_scale, own_zero = dynamic_quantize(a)
    return scaled_integer_matmul(codes, b, own_scale, scale, own_zero, zero, bias)


def scaled_sums(sums: Array, a_scale: Array, b_scale: Array, bias: Array | None) -> Array:
    result: Array = precise(sums) * (precise(a_scale) * b_scale)
    return (result if bias is None else result + bias).astype(b_scale.dtype)


def requantized(sums: Array, scale: Array, zero: Array) -> Array:
    limits = np.iinfo(zero.dtype)
    return ops.clip(ops.round(precise(sums) * scale) + zero.reshape(()), limits.min, limits.max).astype(zero.dtype)


@operator("QLinearMatMul")
def quantized_matmul(
    a: Array, a_scale: Array, a_zero: Array, b: Array, b_scale: Array, b_zero: Array, scale: Array, zero: Array
) -> Array:
    a_scale = a_scale[:, None] if a_scale.ndim == 1 and a.ndim > 1 else a_scale
    return requantized(integer_matmul(a, b, a_zero, b_zero), precise(a_scale) * b_scale / scale.reshape(()), zero)


def quantized_weight(values: HostArray, scales: HostArray, zeros: HostArray, block_size: int) -> Quantized:
    """`(values - zeros) * scales` in as few bits as the values' type allows. The tables are [outputs, blocks]."""
    bits = 4 if values.dtype in NARROW else 8
    shift = 1 << (bits - 1) if values.dtype.name.startswith("u") else 0
    return _shifted(values.astype(np.uint8 if shift else np.int8), shift, scales, zeros, bits, block_size)


def _shifted(values: HostArray, shift: int, scales: HostArray, zeros: Any, bits: int, block_size: int) -> Quantized:
    signed = (values.view(np.uint8) - np.uint8(shift)).view(np.int8)
    offsets = (shift - np.asarray(zeros).astype(np.float32)) * scales
    return Quantized(signed, scales, offsets if offsets.any() else None, bits, block_size=block_size)


def _unpacked(packed: HostArray, rows: int, bits: int) -> HostArray:
    """Each byte's fields, from the low bits up."""
    fields = packed.reshape(rows, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8)
    return (fields & ((1 << bits) - 1)).reshape(rows, -1)


@operator("com.microsoft.MatMulNBits")
def packed_weight(
    x: Described,
    packed: Weight,
    scales: Weight,
    zeros: Weight = None,
    g_idx: Refused = None,
    bias: Described = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: Literal[2, 4, 8] = 4,
    accuracy_level: int = 0,
    weight_prepacked: Literal[0] = 0,
) -> Quantized:
    """The weight alone: when the model is loaded, the node becomes a product with it."""
    blocks, middle = ceil_div(K, block_size), 1 << (bits - 1)
    if packed.dtype != np.uint8 or packed.size * 8 != N * blocks * block_size * bits or scales.size != N * blocks:
        raise ValueError(
            f"{packed.dtype} weights of shape {packed.shape} and scales of shape {scales.shape} do not make "
            f"{N} rows of {K} {bits}-bit values in blocks of {block_size}"
        )
    if zeros is None:
        zeros = middle
    else:
        zeros = (_unpacked(zeros, N, bits) if zeros.dtype == np.uint8 else zeros.reshape(N, -1))[:, :blocks]
    values = _unpacked(packed, N, bits)[:, :K]
    return _shifted(values, middle, scales.reshape(N, blocks), zeros, max(bits, 4), block_size)


@operator("com.microsoft.GatherBlockQuantized")
def packed_table(
    data: Weight,
    indices: Described,
    scales: Weight,
    zeros: Weight = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Any:
    """The table alone: when the model is loaded, the node becomes a lookup in it. Only rows stay quantised."""
    axis, blocked = axis_index("gather_axis", gather_axis, data.shape), axis_index("axis", quantize_axis, data.shape)
    is_packed = data.dtype == np.uint8
    if not (is_packed or data.dtype in NARROW) or (is_packed and blocked != data.ndim - 1) or block_size < 1:
        raise ValueError(
            f"{data.dtype} data of shape {data.shape} cannot hold blocks of {block_size} on axis {blocked}"
        )

    def fields(x: HostArray) -> HostArray:
        return _unpacked(x, math.prod(x.shape[:-1]), bits).reshape(*x.shape[:-1], -1) if is_packed else x

    values, middle = fields(data), 1 << (bits - 1) if is_packed else 0
    blocks = ceil_div(values.shape[blocked], block_size)
    wanted = (*values.shape[:blocked], blocks, *values.shape[blocked + 1 :])
    zeros = np.broadcast_to(middle, wanted) if zeros is None else fields(zeros)[along(blocked, slice(blocks))]
    if scales.shape != wanted or zeros.shape != wanted:
        raise ValueError(f"scales and zero points must have shape {wanted}, got {scales.shape} and {zeros.shape}")
    if (values.ndim, axis, blocked) != (2, 0, 1):
        block = np.arange(values.shape[blocked]) // block_size
        scales, zeros = (each.astype(np.float32).take(block, blocked) for each in (scales, zeros))
        return (values.astype(np.float32) - zeros) * scales
    if is_packed:
        return _shifted(values, middle, scales, zeros, max(bits, 4), block_size)
    return quantized_weight(values, scales, zeros, block_size)
