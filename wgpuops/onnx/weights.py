"""Keeps quantised weights quantised: finds, when a model is loaded, the products and tables that can read them so."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto

from wgpuops import ops
from wgpuops.onnx.dtypes import NARROW
from wgpuops.onnx.network import Links, Network, Step
from wgpuops.onnx.operators.products import affine, swap_last
from wgpuops.onnx.operators.quantization import (
    dequantize,
    dynamic_quantize,
    less_zero_point,
    quantized_weight,
    scaled_sums,
)
from wgpuops.onnx.operators.registry import HostArray, Operator
from wgpuops.ops import Array, Quantized
from wgpuops.sizes import ceil_div

_BYTES = (np.dtype(np.int8), np.dtype(np.uint8))


def _product(
    x: Array, c: Array | None = None, *, weight: Quantized, alpha: float = 1, beta: float = 1, transA: int = 0
) -> Array:
    return affine(swap_last(x) if transA else x, weight, c, alpha, beta)


def _pointwise_conv(x: Array, bias: Array | None = None, *, weight: Quantized, strides: Any) -> Array:
    return ops.conv2d(x, weight, bias, strides)


def _integer_product(x: Array, zero: Array | None = None, *, weight: Quantized) -> Array:
    """Sums of whole numbers in float32: exact up to 2**24, as far as the Cast that this replaces is."""
    return ops.linear(less_zero_point(x, zero, by_row=True).astype(np.float32), weight)


def _scaled_product(
    x: Array, x_scale: Array, scale: Array, zero: Array | None = None, bias: Array | None = None, *, weight: Quantized
) -> Array:
    return scaled_sums(_integer_product(x, zero, weight=weight), x_scale, scale, bias)


def _dynamic_product(x: Array, scale: Array, bias: Array | None = None, *, weight: Quantized) -> Array:
    codes, own_scale, zero = dynamic_quantize(x)
    return _scaled_product(codes, own_scale, scale, zero, bias, weight=weight)


def _packed_rows(indices: Array, *, weight: Quantized | HostArray, axis: int) -> Array:
    """As the operator defines it, an index out of range gives zeros."""
    size = weight.shape[axis]
    is_inside = (indices >= -size) & (indices < size)
    rows = ops.take(weight, ops.clip(indices, -size, size - 1), axis)
    return ops.where(is_inside.reshape((*indices.shape, *[1] * (len(weight.shape) - axis - 1))), rows, 0)


def _rows(table: Array, indices: Array, scale: Array, zero: Array | None = None, **attributes: int) -> Array:
    """Pick rows of a table, and dequantise only those."""
    flat = indices.reshape(indices.size)
    by_row = scale.size > 1 and (attributes.get("block_size") or attributes.get("axis", 1) % table.ndim == 0)
    if by_row:
        scale, zero = ops.take(scale, flat, 0), None if zero is None else ops.take(zero, flat, 0)
    return dequantize(ops.take(table, flat, 0), scale, zero, **attributes).reshape((*indices.shape, *table.shape[1:]))


_PRODUCT, _CONV = Operator.of("MatMul, quantised", _product), Operator.of("Conv, quantised", _pointwise_conv)
_INTEGER_PRODUCT = Operator.of("MatMulInteger, quantised", _integer_product)
_SCALED_PRODUCT = Operator.of("MatMulIntegerToFloat, quantised", _scaled_product)
_DYNAMIC_PRODUCT = Operator.of("DynamicQuantizeMatMul, quantised", _dynamic_product)
_ROWS, _PACKED_ROWS = Operator.of("Gather, quantised", _rows), Operator.of("GatherBlockQuantized", _packed_rows)


class _Finder:
    """Each method gives the step that replaces one of its kind, or None."""

    def __init__(self, network: Network) -> None:
        self._links, self._constants = Links(network.steps), network.constants

    def _dequantized(self, name: str) -> tuple[Step, HostArray, HostArray, HostArray] | None:
        """The step that makes `name` from constants, and its values, scales and zero points."""
        step = self._links.made_by(name, "DequantizeLinear")
        if step is None or not all(each in self._constants for each in step.inputs if each):
            return None
        values, scales, *zeros = (self._constants[each] for each in step.inputs if each)
        if (values.dtype not in _BYTES and values.dtype not in NARROW) or values.ndim < 2 or not values.size:
            return None
        return step, values, scales, zeros[0] if zeros else np.zeros(scales.shape)

    def _weight(self, name: str, outputs_axis: int, ndim: int = 2) -> Quantized | None:
        turn = self._links.made_by(name, "Transpose")
        if turn is not None and ndim == 2 and list(turn.attributes.get("perm", (1, 0))) == [1, 0]:
            name, outputs_axis = turn.inputs[0], 1 - outputs_axis
        if not (found := self._dequantized(name)):
            return None
        step, values, scales, zeros = found
        if values.shape[2:] != (1, 1) * (ndim == 4):
            return None
        values = values.swapaxes(0, outputs_axis)
        outputs, inputs = values.shape[:2]
        axis, block_size = step.attributes.get("axis", 1) % ndim, step.attributes.get("block_size", 0)
        if scales.size == 1 or (axis == outputs_axis and not block_size):
            scales, zeros = (np.broadcast_to(each.reshape(-1, 1), (outputs, 1)) for each in (scales, zeros))
        elif axis == 1 - outputs_axis and block_size:
            shape = (outputs, ceil_div(inputs, block_size))
            scales, zeros = (each.swapaxes(0, outputs_axis).reshape(shape) for each in (scales, zeros))
        else:
            return None
        return quantized_weight(values, scales, zeros, block_size if scales.shape[1] > 1 else inputs)

    def product(self, step: Step) -> Step | None:
        settings = dict(step.attributes)
        weight = self._weight(step.inputs[1], 0 if settings.pop("transB", 0) else 1)
        return _product_with(weight, step, _PRODUCT, **settings)

    def conv(self, step: Step) -> Step | None:
        if step.attributes["group"] != 1 or any(step.attributes.get("pads", ())):
            return None
        weight = self._weight(step.inputs[1], 0, ndim=4)
        return _product_with(weight, step, _CONV, strides=step.attributes.get("strides", 1))

    def packed_product(self, step: Step) -> Step:
        weight = step.operator.function(*map(self._constants.get, step.inputs), **step.attributes)
        return replace(_becomes(step, _PRODUCT, (step.inputs[0], *step.inputs[5:]), weight=weight), output_types=(0,))

    def packed_rows(self, step: Step) -> Step:
        table = step.operator.function(*map(self._constants.get, step.inputs), **step.attributes)
        axis, dtype = step.attributes.get("gather_axis", 0) % len(table.shape), self._constants[step.inputs[2]].dtype
        return replace(_becomes(step, _PACKED_ROWS, step.inputs[1:2], weight=table, axis=axis), output_types=(dtype,))

    def _of_integers(self, step: Step, operator: Operator, weight: str, zero: str, *others: str) -> Step | None:
        values, zeros = self._constants.get(weight), self._constants.get(zero) if zero else np.zeros(1)
        if values is None or zeros is None or values.ndim != 2 or not values.size:
            return None
        ones = np.ones((values.shape[1], 1), np.float32)
        found = quantized_weight(values.T, ones, zeros.reshape(-1, 1), len(values))
        return _becomes(step, operator, others, weight=found)

    def integer_product(self, cast: Step) -> Step | None:
        step = self._links.made_by(cast.inputs[0], "MatMulInteger")
        if step is None or cast.attributes["to"] != TensorProto.FLOAT:
            return None
        x, weight, x_zero, zero = (*step.inputs, "", "")[:4]
        return self._of_integers(cast, _INTEGER_PRODUCT, weight, zero, x, x_zero)

    def scaled_product(self, step: Step) -> Step | None:
        x, weight, x_scale, scale, x_zero, zero, bias = (*step.inputs, "", "", "")[:7]
        return self._of_integers(step, _SCALED_PRODUCT, weight, zero, x, x_scale, scale, x_zero, bias)

    def dynamic_product(self, step: Step) -> Step | None:
        x, weight, scale, zero, bias = (*step.inputs, "", "")[:5]
        return self._of_integers(step, _DYNAMIC_PRODUCT, weight, zero, x, scale, bias)

    def rows(self, step: Step) -> Step | None:
        if step.attributes["axis"] != 0 or not (found := self._dequantized(step.inputs[0])):
            return None
        source, values = found[:2]
        if source.attributes.get("block_size") and source.attributes["axis"] % values.ndim == 0:
            return None
        inputs = (source.inputs[0], step.inputs[1], *source.inputs[1:])
        return replace(_becomes(step, _ROWS, inputs, **source.attributes), output_types=())


_RULES: dict[str, Callable[[_Finder, Step], Step | None]] = {
    "Cast": _Finder.integer_product,
    "Conv": _Finder.conv,
    "Gather": _Finder.rows,
    "Gemm": _Finder.product,
    "MatMul": _Finder.product,
    "com.microsoft.DynamicQuantizeMatMul": _Finder.dynamic_product,
    "com.microsoft.GatherBlockQuantized": _Finder.packed_rows,
    "com.microsoft.MatMulIntegerToFloat": _Finder.scaled_product,
    "com.microsoft.MatMulNBits": _Finder.packed_product,
}


def _becomes(step: Step, operator: Operator, inputs: tuple[str, ...], **attributes: Any) -> Step:
    return replace(step, operator=operator, inputs=inputs, attributes=attributes)


def _product_with(weight: Quantized | None, step: Step, operator: Operator, **attributes: Any) -> Step | None:
    others = (step.inputs[0], *step.inputs[2:])
    return None if weight is None else _becomes(step, operator, others, weight=weight, **attributes)


def with_quantized_weights(network: Network) -> Network:
    finder = _Finder(network)

    def rewritten(step: Step) -> Step:
        with step.blamed():
            return (step.op in _RULES and _RULES[step.op](finder, step)) or step

    return replace(network, steps=tuple(map(rewritten, network.steps)))
