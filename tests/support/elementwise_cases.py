"""Operands that sweep the domain of each elementwise op."""

import numpy as np

from support.calls import Call

_MAGNITUDES = np.concatenate([np.geomspace(1e-4, 60, 300), np.arange(0, 8, 0.25)])
REALS = np.concatenate([_MAGNITUDES, -_MAGNITUDES])
UNIT = np.linspace(-0.999, 0.999, 501)
# WGSL bounds the error of sin and cos only within one turn.
ANGLES = np.linspace(-np.pi, np.pi, 501)
POSITIVE = np.geomspace(1e-4, 6e4, 501)

DOMAINS = {
    **dict.fromkeys(["sqrt", "rsqrt", "log", "log2", "log10", "reciprocal"], POSITIVE),
    **dict.fromkeys(["arcsin", "arccos", "arctanh", "erfinv"], UNIT),
    **dict.fromkeys(["sin", "cos"], ANGLES),
    "tan": np.linspace(-1.5, 1.5, 501),
    "log1p": np.concatenate([UNIT, POSITIVE]),
    "arccosh": 1 + POSITIVE,
}
INTEGER_UNARY = ["abs", "negative", "square", "sign"]
UNARY = [
    *DOMAINS,
    *INTEGER_UNARY,
    *["exp", "expm1", "arctan", "sinh", "cosh", "tanh", "arcsinh", "ceil", "floor", "round", "erf", "erfc"],
    *["relu", "relu6", "leaky_relu", "sigmoid", "silu", "softplus", "hardswish", "hardsigmoid", "gelu"],
    *["isnan", "isinf", "isfinite", "signbit", "logical_not", "trunc", "positive"],
]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor"]
BINARY = [
    *["add", "subtract", "multiply", "divide", "floor_divide", "mod", "power", "minimum", "maximum", "arctan2"],
    *["squared_difference", "logical_and", "logical_or", "logical_xor", "hypot", "logaddexp", "copysign", *COMPARISONS],
]
INTEGERS = np.array([0, 1, -1, 2, -2, 3, -5, 7, 768, -769, 2**24 + 1, -(2**24) - 3, 2**31 - 1, -(2**31)], np.int32)


def unary_sweep(op, dtype, **options):
    return Call(op, INTEGERS if dtype == np.int32 else DOMAINS.get(op, REALS).astype(dtype), **options)


def all_pairs(op, left, right):
    return Call(op, *(grid.ravel() for grid in np.meshgrid(left, right)))


def binary_sweep(op, dtype):
    if dtype == np.int32:
        return all_pairs(op, INTEGERS, np.arange(-3, 35, dtype=dtype) if op == "power" else INTEGERS)
    values = np.array([0, 1, -1, 2, -2, 3, -3, 0.5, -0.75, 2.5, 0.1, -0.3, 7.25, -11], dtype)
    return all_pairs(op, values, values)


ACTIVATIONS_WITH_OPTIONS = [
    ("gelu", {"approximate": "tanh"}),
    ("leaky_relu", {"negative_slope": -1.5}),
    ("softplus", {"beta": 2.0, "threshold": 3.0}),
]
