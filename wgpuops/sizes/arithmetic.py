"""Rounding and comparing sizes, in ways that learn as little as they can about symbols."""

import operator
from typing import Any, TypeVar

from wgpuops.sizes.formulas import OPERATIONS
from wgpuops.sizes.nested import typical
from wgpuops.sizes.scope import Scope
from wgpuops.sizes.symbols import Integer, Real

Number = TypeVar("Number", int, float)


def _scope_of(*values: Any) -> Scope | None:
    for each in values:
        if type(each) in (Integer, Real) and each.scope.is_open:
            scope: Scope = each.scope
            return scope
    return None


def _own(scope: Scope, value: Any) -> Any:
    return value.pin() if type(value) in (Integer, Real) and value.scope is not scope else value


def as_index(value: Any) -> int:
    """Like `operator.index`, which would pin a symbol."""
    return value if type(value) is Integer and value.scope.is_open else operator.index(value)  # type: ignore[return-value]


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def next_power_of_two(value: int) -> int:
    power = OPERATIONS["pow2"]
    if (scope := _scope_of(value)) is None:
        return int(power(value))
    symbol: Any = value
    low, high = map(power, bounds(value))
    return low if low == high else scope.atom(("pow2", value), power(symbol.value), low, high)  # type: ignore[return-value]


def _extreme(name: str, result: Any, *others: Any) -> Any:
    for other in others:
        scope = _scope_of(result, other)
        result = (
            scope.extreme(name, _own(scope, result), _own(scope, other)) if scope else OPERATIONS[name](result, other)
        )
    return result


def least(*values: Number) -> Number:
    return _extreme("min", *values)  # type: ignore[no-any-return]


def greatest(*values: Number) -> Number:
    return _extreme("max", *values)  # type: ignore[no-any-return]


def bounds(value: Any) -> tuple[int, int]:
    """The least and the most that an integer can be, at the sizes that are served so far."""
    if (scope := _scope_of(value)) is None:
        return int(value), int(value)
    scope.refresh(value)
    return value.low, value.high


def same(first: Any, second: Any) -> bool:
    """Whether two sizes, or tuples of them, are sure to be equal at every size. False may mean only "not known"."""
    if first is second:
        return True
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(same, first, second))
    return _scope_of(first, second) is None and bool(first == second)


def exceeds(value: int, limit: int) -> bool:
    """For a choice whose way with large sizes is right for small ones too. So only False leaves a guard."""
    if type(value) is int is type(limit):
        return value > limit
    return typical(value) > typical(limit) or value > limit


def rely_on(holds: bool) -> None:
    """For what a choice made at the typical sizes takes for granted. Testing it has kept the plan from any others."""
    if not holds:
        raise AssertionError("a choice does not suit the sizes that it was made for")


def divides(divisor: Any, value: Any) -> bool:
    """Whether it is sure to, at every size."""
    if type(value) is not Integer or not value.scope.is_open or type(divisor) is not int:
        return same(value % divisor, 0)
    # By the terms alone, so that the answer stays the same however much is learnt later.
    return not any(each % divisor for each in value.terms.values())


def as_float(value: Any) -> float:
    if _scope_of(value) is None:
        return float(value)
    result: float = value if isinstance(value, float) else value * 1.0
    return result


def rounded_to(bits: int, value: Any) -> float:
    """The nearest float of 16 or 32 bits."""
    scope = _scope_of(value)
    return scope.narrow(f"f{bits}", value) if scope else OPERATIONS[f"f{bits}"](float(value))  # type: ignore[no-any-return]


def float_bits(value: Any) -> int:
    """The bits of the nearest float32."""
    bits = OPERATIONS["bits"]
    if (scope := _scope_of(value)) is None:
        return int(bits(float(value)))
    return scope.atom(("bits", value), bits(value.value), 0, 0xFFFFFFFF)  # type: ignore[return-value]
