"""How a row of the table in pointwise.py becomes an op: dtypes, Python scalars and broadcasting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from wgpuops.ops.arguments import broadcast_shapes, real
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, Operand, apply, operand
from wgpuops.ops.dtypes import BOOL, FLOAT16, FLOAT32, INT32, DType, host_array, promote
from wgpuops.ops.expression import Expr, Scalar, Term, cast
from wgpuops.ops.lowering.elementwise import elementwise_op, order_like
from wgpuops.ops.node import Input, Op
from wgpuops.ops.view import Shape, View, dense

_KINDS = "bif"
_NUMBERS: dict[type, DType] = {bool: BOOL, int: INT32, float: FLOAT32}


@dataclass(frozen=True)
class Rule:
    """An op's WGSL for each kind of dtype. Operands of a kind that has none rise to the next kind that has."""

    name: str
    floats: str | None
    ints: str | None = None
    bools: str | None = None
    gives: DType | None = None
    # A cheaper formula than `floats`, where its error vanishes in rounding to float16.
    halves: str | None = None

    def choose(self, *dtypes: DType) -> tuple[DType, str]:
        """The dtype that operands of these dtypes are converted to, and the formula for it."""
        common = promote(self.name, *dtypes)
        formulas = (self.bools, self.ints, self.halves if self.halves and common == FLOAT16 else self.floats)
        for dtype, formula in list(zip((BOOL, INT32, FLOAT32), formulas, strict=True))[_KINDS.index(common.kind) :]:
            if formula is not None:
                return common if dtype.kind == common.kind else dtype, formula
        raise TypeError(f"{self.name}: expected int32 or bool arrays, got {', '.join(map(str, dtypes))}")

    def check(self, *inputs: View | Scalar) -> View:
        dtype, _ = self.choose(*(each.dtype for each in inputs))
        return result_view(self.name, dtype if self.gives is None else self.gives, *inputs)

    def expression(self, shape: Shape, *inputs: View | Scalar) -> Term:
        dtype, formula = self.choose(*(each.dtype for each in inputs))
        arguments = tuple(spread(each, shape, dtype) for each in inputs)
        return Expr(formula, arguments, dtype if self.gives is None else self.gives)

    def op(self) -> Op:
        return elementwise_op(self.name, self.check, self.expression)


def result_view(op: str, dtype: DType, *inputs: Input) -> View:
    shape = broadcast_shapes(op, *(each.shape for each in inputs if isinstance(each, View)))
    return dense(shape, dtype, order_like(shape, *inputs))


def spread(each: View | Scalar, shape: Shape, dtype: DType) -> Term:
    return cast(each.broadcast_to(shape) if isinstance(each, View) else each, dtype)


@lru_cache(maxsize=1024, typed=True)
def _nonzero_scalar(op: str, value: float, dtype: DType) -> Scalar:
    if dtype == INT32 and not -(1 << 31) <= value < 1 << 31:
        raise ValueError(f"{op}: the integer {value} does not fit in int32")
    return Scalar.of(real(op, "a Python number", value), dtype)


def weak_scalar(op: str, value: float, beside: DType) -> Scalar:
    """A Python number, which takes the dtype of the arrays beside it unless it is of a higher kind."""
    own = _NUMBERS[type(value)]
    dtype = beside if _KINDS.find(beside.kind) >= _KINDS.index(own.kind) else own
    # 0.0 and -0.0 would share a cache entry.
    return _nonzero_scalar(op, value, dtype) if value else Scalar.of(value, dtype)


def array_or_scalar(op: str, value: ArrayLike) -> Operand:
    """A NumPy scalar keeps its own dtype, and needs no buffer."""
    if isinstance(value, np.generic):
        number = host_array(op, value)
        return Scalar.of(number.item(), number.dtype)
    return operand(op, value)


def mixed_operands(op: str, values: Sequence[ArrayLike], least: DType = BOOL) -> list[Operand]:
    """Arrays and Python numbers. With no float array among them, the numbers take at least the dtype `least`."""
    held: list[Any] = [value if type(value) in _NUMBERS else array_or_scalar(op, value) for value in values]
    dtypes = [each.dtype for each in held if type(each) not in _NUMBERS]
    beside = dtypes[0] if len(dtypes) == 1 else promote(op, BOOL, *dtypes)
    if least is FLOAT32 and beside.kind != "f":
        beside = least
    return [weak_scalar(op, each, beside) if type(each) in _NUMBERS else each for each in held]


class Activation(Protocol):
    def __call__(self, input: ArrayLike) -> Array: ...


def _describe(function: Any, name: str, summary: str) -> None:
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "wgpuops.ops.pointwise", summary


def unary(
    name: str, summary: str, floats: str | None, ints: str | None = None, bools: str | None = None, **rule: Any
) -> Callable[[ArrayLike], Array]:
    op = Rule(name, floats, ints, bools, **rule).op()

    def function(x: ArrayLike) -> Array:
        return apply(op, operand(name, x))

    _describe(function, name, summary)
    return function


def activation(name: str, summary: str, floats: str, ints: str | None = None, **rule: Any) -> Activation:
    """A unary op whose argument has PyTorch's name."""
    op = Rule(name, floats, ints, **rule).op()

    def function(input: ArrayLike) -> Array:
        return apply(op, operand(name, input))

    _describe(function, name, summary)
    return function


def binary(
    name: str, summary: str, floats: str | None, ints: str | None = None, bools: str | None = None, **rule: Any
) -> Callable[[ArrayLike, ArrayLike], Array]:
    op = Rule(name, floats, ints, bools, **rule).op()
    least = FLOAT32 if ints is None else BOOL

    def function(x: ArrayLike, y: ArrayLike) -> Array:
        if type(x) is Array and type(y) is Array:
            return apply(op, x, y)
        return apply(op, *mixed_operands(name, (x, y), least))

    _describe(function, name, summary)
    return function


def comparison(name: str, summary: str, floats: str, symbol: str) -> Callable[[ArrayLike, ArrayLike], Array]:
    plain = f"{{0}} {symbol} {{1}}"
    # No float16 is so small that a GPU would flush it to zero, so only NaN needs care.
    halves = f"select({str(symbol == '!=').lower()}, {plain}, neither_nan({{0}}, {{1}}))"
    return binary(name, summary, floats, plain, gives=BOOL, halves=halves)
