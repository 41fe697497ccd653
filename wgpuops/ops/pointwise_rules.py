"""How a row of the table in pointwise.py becomes an op: dtypes, Python scalars and broadcasting."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from wgpuops.ops.arguments import broadcast_shapes, real
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, Operand, apply, operand
from wgpuops.ops.dtypes import BOOL, FLOAT16, FLOAT32, INT64, DType, computed_in, host_array, promote
from wgpuops.ops.expression import Expr, Scalar, Term, cast
from wgpuops.ops.lowering.elementwise import elementwise_op, order_like
from wgpuops.ops.lowering.order import lose_digits, wide_key
from wgpuops.ops.node import Input, Op
from wgpuops.ops.view import Shape, View, dense
from wgpuops.sizes import Integer, Real, Symbol

_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2}
_NUMBERS: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT32, Integer: INT64, Real: FLOAT32}
_INT8: DType = np.dtype(np.int8)


class Integers(NamedTuple):
    """An op's WGSL for i32, which holds the smaller integers too, and for 64 bits, where `{long}` is long or ulong."""

    ints: str
    longs: str

    def formula(self, dtype: DType) -> str:
        return (
            self.ints if dtype.itemsize < 8 else self.longs.replace("{long}", "ulong" if dtype.kind == "u" else "long")
        )


@dataclass(frozen=True)
class Rule:
    """An op's WGSL for each kind of dtype. Operands of a kind that has none rise to the next kind that has."""

    name: str
    floats: str | None
    integers: Integers | None = None
    bools: str | None = None
    gives: DType | None = None
    # A cheaper formula than `floats`, where its error vanishes in rounding to float16.
    halves: str | None = None

    def choose(self, *dtypes: DType) -> tuple[DType, str]:
        """The dtype that operands of these dtypes are converted to, and the formula for it."""
        common = promote(self.name, *dtypes)
        if common == BOOL and self.bools:
            return BOOL, self.bools
        if common.kind != "f" and self.integers:
            common = _INT8 if common == BOOL else common
            return common, self.integers.formula(computed_in(common))
        if self.floats is None:
            raise TypeError(f"{self.name}: expected arrays of integers or bool, got {', '.join(map(str, dtypes))}")
        return (FLOAT16, self.halves or self.floats) if common == FLOAT16 else (FLOAT32, self.floats)

    def check(self, *inputs: View | Scalar) -> View:
        dtype, _ = self.choose(*(each.dtype for each in inputs))
        return result_view(self.name, dtype if self.gives is None else self.gives, *inputs)

    def term(self, *terms: Term) -> Term:
        dtype, formula = self.choose(*(each.dtype for each in terms))
        working = computed_in(dtype)
        arguments = tuple(cast(each, working) for each in terms)
        return (
            cast(Expr(formula, arguments, working), dtype)
            if self.gives is None
            else Expr(formula, arguments, self.gives)
        )

    def expression(self, shape: Shape, *inputs: View | Scalar) -> Term:
        return self.term(*(spread(each, shape, each.dtype) for each in inputs))

    def op(self) -> Op:
        return elementwise_op(self.name, self.check, self.expression)


def result_view(op: str, dtype: DType, *inputs: Input) -> View:
    shape = broadcast_shapes(op, *(each.shape for each in inputs if isinstance(each, View)))
    return dense(shape, dtype, order_like(shape, *inputs))


def spread(each: View | Scalar, shape: Shape, dtype: DType) -> Term:
    return cast(each.broadcast_to(shape) if isinstance(each, View) else each, dtype)


@lru_cache(maxsize=1024, typed=True)
def _nonzero_scalar(op: str, value: float, dtype: DType) -> Scalar:
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        raise ValueError(f"{op}: the integer {value} does not fit in {dtype}")
    return Scalar.of(real(op, "a Python number", value) if dtype.kind == "f" else value, dtype)


def weak_scalar(op: str, value: float, beside: DType) -> Scalar:
    """A Python number, which takes the dtype of the arrays beside it unless it is of a higher kind."""
    own = _NUMBERS[type(value)]
    dtype = beside if _RANKS[beside.kind] >= _RANKS[own.kind] else own
    if isinstance(value, Symbol):
        return Scalar.of(value, dtype) if dtype.kind == "f" else _nonzero_scalar.__wrapped__(op, value, dtype)
    # 0.0 and -0.0 would share a cache entry.
    return _nonzero_scalar(op, value, dtype) if value else Scalar.of(value, dtype)


def array_or_scalar(op: str, value: ArrayLike) -> Operand:
    """A NumPy scalar keeps its own dtype, and needs no buffer."""
    if isinstance(value, np.generic):
        number = host_array(op, value)
        return Scalar.of(number.item(), number.dtype)
    return operand(op, value)


def mixed_operands(op: str, values: Sequence[ArrayLike], least: DType | None = None) -> list[Operand]:
    """Arrays and Python numbers. With no float array among them, the numbers take the dtype `least`, if given."""
    held: list[Any] = [value if type(value) in _NUMBERS else array_or_scalar(op, value) for value in values]
    dtypes = [each.dtype for each in held if type(each) not in _NUMBERS]
    beside = dtypes[0] if len(dtypes) == 1 else promote(op, BOOL, *dtypes)
    if least is not None and beside.kind != "f":
        beside = least
    return [weak_scalar(op, each, beside) if type(each) in _NUMBERS else each for each in held]


class Activation(Protocol):
    def __call__(self, input: ArrayLike) -> Array: ...


def _describe(function: Any, name: str, summary: str) -> None:
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "wgpuops.ops.pointwise", summary


def unary(
    name: str, summary: str, floats: str | None, integers: Integers | None = None, bools: str | None = None, **rule: Any
) -> Callable[[ArrayLike], Array]:
    op = Rule(name, floats, integers, bools, **rule).op()

    def function(x: ArrayLike) -> Array:
        return apply(op, operand(name, x))

    _describe(function, name, summary)
    return function


def activation(name: str, summary: str, floats: str, integers: Integers | None = None, **rule: Any) -> Activation:
    """A unary op whose argument has PyTorch's name."""
    op = Rule(name, floats, integers, **rule).op()

    def function(input: ArrayLike) -> Array:
        return apply(op, operand(name, input))

    _describe(function, name, summary)
    return function


class Binary:
    """An op of two arrays or numbers. Augmented assignment needs its parts, to store the result in place."""

    def __init__(self, rule: Rule) -> None:
        self.op = rule.op()
        self._least = FLOAT32 if rule.integers is None else None

    def operands(self, x: ArrayLike, y: ArrayLike) -> Sequence[Operand]:
        return (x, y) if type(x) is Array and type(y) is Array else mixed_operands(self.op.name, (x, y), self._least)


def among_integers(number: float, dtype: DType, rounding: Callable[[float], float]) -> float:
    """A number that keeps its place among the values of an integer dtype, where float32 would move it."""
    if np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
        return rounding(number)
    return -math.inf if number < 0 else math.inf if number > 0 else math.nan


def _whole_or_nan(number: float) -> float:
    return int(number) if number == int(number) else math.nan


# `integer < 2.5` holds just when `integer < 3` does, and so on.
_ROUNDINGS = {"<": math.ceil, ">=": math.ceil, "<=": math.floor, ">": math.floor}
_MIRRORED = str.maketrans("<>", "><")


@dataclass(frozen=True)
class _ComparingRule(Rule):
    symbol: str = ""

    def term(self, *terms: Term) -> Term:
        if not lose_digits(*(each.dtype for each in terms)):
            return super().term(*terms)
        (number,) = (each for each in terms if each.dtype.kind == "f")
        formula = f"select({{0}}, {str(self.symbol == '!=').lower()}, is_nan({{1}}))"
        return Expr(formula, (super().term(*map(wide_key, terms)), number), BOOL)


class _Comparison(Binary):
    def __init__(self, rule: _ComparingRule) -> None:
        super().__init__(rule)
        self._symbol = rule.symbol

    def operands(self, x: ArrayLike, y: ArrayLike) -> Sequence[Operand]:
        """As in NumPy, a Python integer need not fit the dtype of the array that it is compared with."""
        if isinstance(y, float):
            x, y = self._beside(x, y, self._symbol)
        elif isinstance(x, float):
            y, x = self._beside(y, x, self._symbol.translate(_MIRRORED))
        try:
            return super().operands(x, y)
        except ValueError:
            return mixed_operands(self.op.name, (x, y), INT64)

    def _beside(self, other: Any, number: float, symbol: str) -> tuple[Any, float]:
        if type(other) in _NUMBERS or isinstance(other, np.generic):
            return other, number
        other = operand(self.op.name, other)
        if other.dtype.kind not in "iu":
            return other, number
        return other, among_integers(float(number), other.dtype, _ROUNDINGS.get(symbol, _whole_or_nan))


BINARY: dict[str, Binary] = {}


def _function_of(parts: Binary, summary: str) -> Callable[[ArrayLike, ArrayLike], Array]:
    op, operands = parts.op, parts.operands

    def function(x: ArrayLike, y: ArrayLike) -> Array:
        return apply(op, *operands(x, y))

    BINARY[op.name] = parts
    _describe(function, op.name, summary)
    return function


def binary(
    name: str, summary: str, floats: str | None, integers: Integers | None = None, bools: str | None = None, **rule: Any
) -> Callable[[ArrayLike, ArrayLike], Array]:
    return _function_of(Binary(Rule(name, floats, integers, bools, **rule)), summary)


def comparison(
    name: str, summary: str, floats: str, symbol: str, longs: str
) -> Callable[[ArrayLike, ArrayLike], Array]:
    plain = f"{{0}} {symbol} {{1}}"
    # No float16 is so small that a GPU would flush it to zero, so only NaN needs care.
    halves = f"select({str(symbol == '!=').lower()}, {plain}, neither_nan({{0}}, {{1}}))"
    rule = _ComparingRule(name, floats, Integers(plain, longs), gives=BOOL, halves=halves, symbol=symbol)
    return _function_of(_Comparison(rule), summary)
