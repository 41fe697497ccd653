"""Arithmetic, comparisons, activations and casts."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from wgpuops import ops
from wgpuops.onnx.dtypes import numpy_dtype, unsupported
from wgpuops.onnx.operators.registry import Described, Refusal, Static, Value, operator, precise, widened, with_scalars
from wgpuops.ops import Array

# Operators with a function of the same meaning in NumPy and in the library.
_SHARED = {
    "Abs": "abs", "Acos": "arccos", "Acosh": "arccosh", "Add": "add", "And": "logical_and", "Asin": "arcsin",
    "Asinh": "arcsinh", "Atan": "arctan", "Atanh": "arctanh", "BitwiseAnd": "bitwise_and", "BitwiseNot": "invert",
    "BitwiseOr": "bitwise_or", "BitwiseXor": "bitwise_xor", "Ceil": "ceil", "Cos": "cos", "Cosh": "cosh",
    "Equal": "equal", "Exp": "exp", "Expm1": "expm1", "Floor": "floor", "Greater": "greater",
    "GreaterOrEqual": "greater_equal", "IsNaN": "isnan", "Less": "less", "LessOrEqual": "less_equal", "Log": "log",
    "Log1p": "log1p", "Mul": "multiply", "Neg": "negative", "Not": "logical_not", "Or": "logical_or",
    "Reciprocal": "reciprocal", "Round": "round", "Sign": "sign", "Sin": "sin", "Sinh": "sinh", "Sqrt": "sqrt",
    "Sub": "subtract", "Tan": "tan", "Tanh": "tanh", "Xor": "bitwise_xor",
}  # fmt: skip
_FOLDS = {"Max": "maximum", "Min": "minimum", "Sum": "add"}
_POWER_ERROR = 2.0**-20
_ACTIVATIONS = {"Erf": "erf", "HardSwish": "hardswish", "Relu": "relu", "Sigmoid": "sigmoid", "Softplus": "softplus"}


def _shared(name: str, xp: Any, *inputs: Value) -> Any:
    return getattr(xp, name)(*with_scalars(*inputs))


def _fold(name: str, xp: Any, *inputs: Value) -> Any:
    first = widened(inputs[0]) if name == "add" and len(inputs) > 2 else inputs[0]
    return functools.reduce(lambda total, each: _shared(name, xp, total, each), inputs[1:], first)


def _activation(name: str, x: Array) -> Any:
    return getattr(ops, name)(x)


for _table, _function in ((_SHARED, _shared), (_FOLDS, _fold), (_ACTIVATIONS, _activation)):
    for _name, _ours in _table.items():
        operator(_name)(functools.partial(_function, _ours))


@operator("Where", moves=True)
def where(xp: Any, condition: Value, when_true: Value, when_false: Value) -> Any:
    return _shared("where", xp, condition, when_true, when_false)


@operator("BitShift")
def bit_shift(xp: Any, x: Value, count: Value, *, direction: Literal["LEFT", "RIGHT"]) -> Any:
    return _shared(f"{direction.lower()}_shift", xp, x, count)


@operator("Mean")
def mean(*inputs: Array) -> Any:
    return _fold("add", ops, *map(precise, inputs)) / len(inputs)


@operator("Div")
def divide(xp: Any, a: Value, b: Value) -> Any:
    a, b = with_scalars(a, b)
    if a.dtype.kind == "f":
        return xp.divide(a, b)
    if a.dtype.kind == "u":
        return xp.floor_divide(a, b)
    # ONNX rounds toward zero.
    rounded_away = xp.logical_and(xp.mod(a, b), xp.not_equal(a < 0, b < 0))
    return xp.add(xp.floor_divide(a, b), rounded_away)


@operator("Mod")
def modulo(xp: Any, a: Value, b: Value, *, fmod: Literal[0, 1]) -> Any:
    a, b = with_scalars(a, b)
    if not fmod:
        return xp.mod(a, b)
    if a.dtype.kind != "f":
        return a - divide(xp, a, b) * b
    remainder = xp.mod(abs(a), abs(b))
    return xp.where(a < 0, -remainder, remainder)


@operator("Pow")
def power(xp: Any, x: Value, y: Value) -> Any:
    x, y = with_scalars(x, y)
    if isinstance(y, np.generic) and y == 2:
        return xp.square(x)
    if x.dtype.kind == "f":
        return xp.power(x, y)
    if y.dtype.kind != "f":
        return _integer_power(xp, x, y)
    # A GPU's pow may fall just short of a whole number, which truncating would turn into the one below.
    rough = xp.power(precise(x), y)
    rough = xp.where(abs(rough - xp.round(rough)) <= abs(rough) * _POWER_ERROR, xp.round(rough), rough)
    return xp.where(xp.equal(xp.floor(y), y), _integer_power(xp, x, y.astype(np.int64)), rough.astype(x.dtype))


def _integer_power(xp: Any, x: Any, y: Any) -> Any:
    """NumPy refuses negative exponents, which leave something only of 1 and -1."""
    result = xp.power(x, abs(y).astype(x.dtype))
    return xp.where((y < 0) & (abs(x) != 1), x.dtype.type(0), result)


@operator("Clip")
def clip(xp: Any, x: Value, min: Value = None, max: Value = None) -> Any:
    return x if min is None and max is None else xp.clip(*with_scalars(x, min, max))


@operator("IsInf")
def is_infinite(x: Array, *, detect_negative: int, detect_positive: int) -> Array:
    return ((x == np.inf) & bool(detect_positive)) | ((x == -np.inf) & bool(detect_negative))


@operator("LeakyRelu")
def leaky_relu(x: Array, *, alpha: float) -> Array:
    return ops.leaky_relu(x, alpha)


@operator("PRelu")
def prelu(x: Array, slope: Array) -> Array:
    return ops.where(x < 0, x * slope, x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Array, *, alpha: float) -> Array:
    return ops.where(precise(x) > alpha, x, 0)


@operator("Elu", "Selu")
def exponential_linear(x: Array, *, alpha: float, gamma: float = 1.0) -> Array:
    x = precise(x)
    return gamma * ops.where(x > 0, x, alpha * ops.expm1(x))


@operator("Celu")
def celu(x: Array, *, alpha: float) -> Array:
    x = precise(x)
    return ops.where(x > 0, x, alpha * ops.expm1(x / alpha))


@operator("HardSigmoid")
def hard_sigmoid(x: Array, *, alpha: float, beta: float) -> Array:
    return ops.clip(precise(x) * alpha + beta, 0.0, 1.0)


@operator("Softsign")
def softsign(x: Array) -> Any:
    return x / (1 + abs(precise(x)))


@operator("Mish")
def mish(x: Array) -> Array:
    return x * ops.tanh(ops.softplus(precise(x)))


@operator("Shrink")
def shrink(x: Array, *, bias: float, lambd: float) -> Array:
    x = precise(x)
    return ops.where(x < -lambd, x + bias, ops.where(x > lambd, x - bias, 0))


@operator("Swish", "SwiGLU")
def swish(x: Array, factor: Array | None = None, *, alpha: float) -> Array:
    gate = x * ops.sigmoid(precise(x) * alpha)
    return gate if factor is None else gate * factor


@operator("Gelu", "GeGLU")
def gelu(x: Array, factor: Array | None = None, *, approximate: Literal["none", "tanh"]) -> Array:
    return ops.gelu(x, approximate) if factor is None else ops.gelu(precise(x), approximate) * factor


def _refuse_type(name: str, attributes: Mapping[str, Any], _: Sequence[Any]) -> str | None:
    return unsupported(numpy_dtype(attributes[name])) if attributes.get(name) else None


def type_attribute(name: str) -> Refusal:
    """Refuses an attribute that names an element type which the GPU lacks."""
    return functools.partial(_refuse_type, name)


# `saturate` and `round_mode` concern only 8-bit floats.
@operator("Cast", moves=True, refusal=type_attribute("to"))
def cast(xp: Any, x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    return x if x.dtype == numpy_dtype(to) else xp.astype(x, numpy_dtype(to))


@operator("CastLike", moves=True)
def cast_like(xp: Any, x: Value, like: Described, *, saturate: int = 1, round_mode: str = "up") -> Any:
    return x if x.dtype == like.dtype else xp.astype(x, like.dtype)


@operator("Identity", moves=True)
def identity(xp: Any, x: Value) -> Any:
    return x


def _random_dropout(attributes: Mapping[str, Any], constants: Sequence[Any]) -> str | None:
    _, ratio, training = (*constants, None, None)[:3]
    return "training_mode=1" if training and ratio != 0 else None


@operator("Dropout", moves=True, refusal=_random_dropout)
def dropout(
    x: Array, ratio: Static = 0.5, training_mode: Static = False, *, seed: int = 0, opset: int
) -> tuple[Array, Any]:
    if training_mode and ratio != 0:
        raise ValueError("training_mode=1 drops values at random, and only inference is supported")
    return x, np.broadcast_to(np.ones((), bool if opset >= 10 else x.dtype), x.shape)
