"""Ops whose every result element depends on one element of each operand."""

import functools
import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wgpuops.reference.registry import DEFINITIONS, ELEMENTWISE, Tensor, register


def _erfinv(x: float) -> float:
    if not abs(x) < 1:
        return x * math.inf if abs(x) == 1 else math.nan
    y = math.copysign(NormalDist().inv_cdf((1 - abs(x)) / 2), x) / math.sqrt(2)
    # 1 - |x| has lost a small x's digits; one Newton step restores them.
    return y - (math.erf(y) - x) * math.sqrt(math.pi) / 2 * math.exp(y * y) if abs(x) < 0.5 else y


erf, erfc, erfinv = (np.vectorize(function, otypes=[np.float64]) for function in (math.erf, math.erfc, _erfinv))


def power(x: Tensor, y: Tensor) -> Any:
    dtype = np.result_type(x, y)
    if dtype.kind == "f":
        # C leaves the powers of a signalling NaN to the processor, so those that ignore an operand are spelt out.
        return np.where((x == 1) | (y == 0), 1.0, np.power(x, y))
    # NumPy refuses negative integer exponents. Here the quotient is truncated, as in PyTorch.
    whole = np.power(x, np.where(y < 0, y & 1, y).astype(dtype))
    return np.where((y >= 0) | (np.abs(x) == 1), whole, np.zeros_like(whole))


def sigmoid(input: Tensor) -> Any:
    return 1 / (1 + np.exp(-input))


def hardsigmoid(input: Tensor) -> Any:
    return np.clip(input + 3, 0, 6) / 6


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Any:
    return np.where(input * beta > threshold, input, np.logaddexp(0, input * beta) / beta)


def gelu(input: Tensor, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return input * sigmoid(2 * math.sqrt(2 / math.pi) * (input + 0.044715 * input**3))
    return input * erfc(-input / math.sqrt(2)) / 2


def per_channel(values: Tensor, like: Tensor) -> Tensor:
    """Shape one value per channel so that it broadcasts along axis 1."""
    return np.reshape(values, (-1,) + (1,) * (like.ndim - 2) if like.ndim else ())


def scale(x: Tensor, scale: Tensor, bias: Tensor | None = None) -> Any:
    return x * per_channel(scale, x) + (0 if bias is None else per_channel(bias, x))


def astype(x: Tensor, dtype: DTypeLike) -> Tensor:
    return np.asarray(x).astype(np.float32 if np.dtype(dtype) == np.float64 else dtype)


def _of_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*(np.asarray(operand, np.float64) for operand in operands))


def _with_weak_scalars(definition: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Round Python floats to the arrays' dtype first, so that `float32(0.1) == 0.1` holds as it does in NumPy."""

    @functools.wraps(definition)
    def rounded(*args: Any, **kwargs: Any) -> Tensor:
        floats = [arg.dtype for arg in args if isinstance(arg, np.ndarray | np.generic) and arg.dtype.kind == "f"]
        dtype = np.result_type(*floats or [np.float32])
        with np.errstate(over="ignore"):
            return definition(*(dtype.type(arg) if type(arg) is float else arg for arg in args), **kwargs)

    return rounded


_AS_IN_NUMPY = """add subtract multiply floor_divide mod minimum maximum equal not_equal less less_equal greater
    greater_equal logical_and logical_or logical_not isnan where abs negative square ceil floor round sign
    invert bitwise_and bitwise_or bitwise_xor left_shift right_shift logical_xor isinf isfinite signbit trunc"""
_FLOAT_VALUED = """divide arctan2 sqrt reciprocal exp expm1 log log1p sin cos tan arcsin arccos arctan sinh cosh tanh
    arcsinh arccosh arctanh log2 log10 hypot logaddexp copysign"""

_OF_OPERANDS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **{name: _of_floats(getattr(np, name)) for name in _FLOAT_VALUED.split()},
    "power": power,
    "positive": lambda x: x,
    "isclose": np.isclose,
    "clip": lambda x, min=None, max=None: x if min is None and max is None else np.clip(x, min, max),
    "squared_difference": lambda x, y: np.square(x - y),
}
_OTHERS: dict[str, Callable[..., Any]] = {
    "rsqrt": lambda input: 1 / np.sqrt(input),
    "erf": lambda input: erf(input),
    "erfc": lambda input: erfc(input),
    "erfinv": lambda input: erfinv(input),
    "relu": lambda input: np.maximum(input, 0),
    "relu6": lambda input: np.clip(input, 0, 6),
    "leaky_relu": lambda input, negative_slope=0.01: np.where(input > 0, input, input * negative_slope),
    "prelu": lambda input, weight: np.where(input > 0, input, input * per_channel(weight, input)),
    "sigmoid": sigmoid,
    "silu": lambda input: input * sigmoid(input),
    "softplus": softplus,
    "hardswish": lambda input: input * hardsigmoid(input),
    "hardsigmoid": hardsigmoid,
    "gelu": gelu,
    "scale": scale,
    "astype": astype,
}

for _name, _function in (_OF_OPERANDS | _OTHERS).items():
    register(_name, _function)
    ELEMENTWISE.add(_name)
DEFINITIONS.update({name: _with_weak_scalars(DEFINITIONS[name]) for name in _OF_OPERANDS})


def nextafter(x: Any, y: Any) -> Any:
    """The one op whose result depends on its operands' own precision."""
    dtype = np.float16 if np.result_type(x, y) == np.float16 else np.float32
    with np.errstate(all="ignore"):
        return np.asarray(np.nextafter(np.asarray(x, dtype), np.asarray(y, dtype)), np.float64)


DEFINITIONS["nextafter"] = nextafter
ELEMENTWISE.add("nextafter")
