"""Arithmetic on values known while translating.

WGSL refuses a shader whose constant expression overflows or divides by zero, even in dead code, so these are
worked out here by the source language's rules.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from wgpuops.translator import ir, types
from wgpuops.translator.types import Scalar, Type, Vector

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "<<": operator.lshift, ">>": operator.rshift},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor},
}
# Digits, the exponent of the least subnormal, and that of the first power of two that is too large.
_FLOAT_FORMATS = {types.F32: (24, -149, 128), types.F16: (11, -24, 16), types.BF16: (8, -133, 128)}
_FLOAT_FORMATS[types.STRAY_DOUBLE] = (53, -1074, 1024)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{"min": min, "max": max, "abs": abs, "sqrt": np.sqrt, "floor": np.floor, "ceil": np.ceil},
    **{"round": np.rint, "trunc": np.trunc, "countOneBits": lambda x: (x % 2**32).bit_count()},
    "countLeadingZeros": lambda x: 32 - (x % 2**32).bit_length(),
    "countTrailingZeros": lambda x: ((x | 2**32) & -(x | 2**32)).bit_length() - 1,
    **{"exp": np.exp, "exp2": np.exp2, "log": np.log, "log2": np.log2},
}
# Only a zero that the source writes as such is a null pointer in C++, so these are told apart by identity.
NULLS: dict[Type, ir.Literal] = {each: ir.Literal(each, 0) for each in (types.I32, types.U32, types.I64, types.U64)}


def literal(scalar: Scalar, value: int | float) -> ir.Literal:
    """`value` as C converts it to this type."""
    if scalar.kind == "bool":
        return ir.Literal(scalar, int(value != 0))
    if scalar.kind == "float":
        return ir.Literal(scalar, _rounded(value, *_FLOAT_FORMATS[scalar]))
    lowest = -(1 << scalar.bits - 1) if scalar.kind == "int" else 0
    whole = value if isinstance(value, int) else int(value) if math.isfinite(value) else 0
    return ir.Literal(scalar, (whole - lowest) % (1 << scalar.bits) + lowest)


def _rounded(value: int | float, digits: int, least: int, most: int) -> float:
    """To nearest, with ties to even."""
    if value == 0 or not math.isfinite(value):
        return float(value)
    place = max(math.frexp(value)[1] - digits, least)
    units = round(Fraction(value, 1 << place) if isinstance(value, int) and place > 0 else math.ldexp(value, -place))
    return math.copysign(math.inf if units.bit_length() + place > most else math.ldexp(units, place), value)


def named(value: ir.Literal, name: str, comment: str = "") -> ir.Literal:
    """The literal, to be printed as a constant of the shader."""
    assert isinstance(value.type, Scalar)
    held = literal(types.held_in(value.type), value.value)
    if not math.isfinite(value.value) or held.value != value.value:
        return value
    held.written = value.written
    return ir.Literal(value.type, value.value, ir.Named(held.type, name, held, comment))


def spelled(result: ir.Literal, symbol: str, left: ir.Expression, right: ir.Expression) -> ir.Literal:
    """The result of integer arithmetic, to be printed as that arithmetic if it has named constants and is short."""
    if not (isinstance(left, ir.Literal) and isinstance(right, ir.Literal) and (left.written or right.written)):
        return result
    parts = ir.subexpressions(each.written for each in (left, right) if each.written)
    is_short = not any(isinstance(each, ir.Literal) and isinstance(each.written, ir.Operator) for each in parts)
    is_exact = symbol in "/%" or _OPERATORS[symbol](left.value, right.value) == result.value
    if result.type in (types.I32, types.U32) and is_short and is_exact and min(left.value, right.value) >= 0:
        result.written = ir.Operator(result.type, (left, right), symbol)
    return result


def integer(value: int) -> ir.Literal:
    return ir.Literal(types.I32, value)


def unsigned(value: int) -> ir.Literal:
    return ir.Literal(types.U32, value)


def zero(type_: Type) -> ir.Expression:
    type_ = types.I32 if isinstance(type_, types.Pointer) else type_
    return literal(type_, 0) if isinstance(type_, Scalar) else ir.Construct(type_, ())


def definition(value: ir.Expression) -> ir.Expression:
    """A named constant's value; anything else as it is."""
    return value.variable.constant or value if isinstance(value, ir.Name) else value


def known(value: ir.Expression) -> int | float | None:
    value = definition(value)
    return value.value if isinstance(value, ir.Literal) else None


def known_lanes(value: ir.Expression) -> list[int | float] | None:
    value = definition(value)
    if isinstance(value, ir.Literal):
        return [value.value]
    if not isinstance(value, ir.Construct) or not isinstance(value.type, Vector):
        return None
    lanes: list[int | float] = []
    for operand in value.operands:
        if (inner := known_lanes(operand)) is None:
            return None
        lanes += inner
    return lanes if len(lanes) > 1 else (lanes or [0]) * value.type.width


def is_zero(value: ir.Expression) -> bool:
    if isinstance(value, ir.Construct):
        return all(map(is_zero, value.operands))
    return isinstance(value, ir.Literal) and value.value == 0 and math.copysign(1, value.value) > 0


def is_static(value: ir.Expression) -> bool:
    """Whether WGSL evaluates it before the shader runs."""
    if isinstance(value, ir.Literal):
        return math.isfinite(value.value)
    if isinstance(value, ir.Name):
        return value.variable.space == "override" or value.variable.constant is not None
    if isinstance(value, ir.Call) and (isinstance(value.function, ir.Function) or value.function == "from_bits"):
        return False
    return isinstance(value, ir.Operation) and all(is_static(each) for each in reversed(value.operands))


def fold(symbol: str, scalar: Scalar, left: int | float, right: int | float) -> int | float | None:
    if symbol in COMPARISONS:
        return int(COMPARISONS[symbol](left, right))
    if symbol == "/" and scalar.kind == "float":
        with np.errstate(all="ignore"):
            return float(np.divide(left, right))
    if symbol == "/":
        return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1) if right else None
    if symbol == "%":
        return abs(left) % abs(right) * (-1 if left < 0 else 1) if right else None
    result: int | float = _OPERATORS[symbol](left, right)
    return result


def fold_call(function: str, scalar: Scalar, arguments: list[int | float]) -> ir.Literal | None:
    if function not in _FUNCTIONS or any(each != each for each in arguments):
        return None
    with np.errstate(all="ignore"):
        return literal(scalar, _FUNCTIONS[function](*arguments))


def reinterpret(value: int | float, source: Scalar, target: Scalar) -> ir.Literal | None:
    """The same 32 bits as another type. Not for a NaN, whose bits a Python float may lose."""
    result = np.array(value, f"{source.kind}32").view(f"{target.kind}32").item()
    return literal(target, result) if result == result and value == value else None


def float_bits(value: float) -> int:
    return int(np.float32(value).view(np.uint32))
