"""The symbols of one plan: what each operator does to them, and the guards that they gather."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

from wgpuops.places import caller
from wgpuops.sizes import polynomials
from wgpuops.sizes.formulas import OPERATIONS
from wgpuops.sizes.integers import UNBOUNDED, Integers, terms_of, value_of
from wgpuops.sizes.ranges import MAX_SIZE
from wgpuops.sizes.symbols import Integer, Real, Symbol

# Integers up to these are exact, and stay so over a small power of two.
_EXACT, _EXACT_IN_FLOAT32 = 1 << 53, 1 << 24
_SIMPLE_FRACTION = 1 << 12
_HIGHEST_POWER = 8


def _are_whole(*values: Any) -> bool:
    return all(type(each) in (int, bool, Integer) for each in values)


def _pin(value: Any) -> Any:
    return value.pin() if isinstance(value, Symbol) else value


class Scope(Integers):
    """A context manager, around tracing and planning."""

    def __init__(self) -> None:
        super().__init__()
        self.is_open = True
        self.hashes_values = False
        self.sizes: list[Integer] = []
        # Each symbol whose value Python has taken, and where.
        self.pins: dict[int, tuple[Symbol, str]] = {}

    def __enter__(self) -> "Scope":
        return self

    def __exit__(self, *error: object) -> None:
        self.is_open, self.hashes_values = False, True
        # Symbols refer to each other in circles, which would wait for a full collection of garbage.
        for symbol in (*self._polynomials.values(), *self._made.values()):
            symbol.known.clear()
        for held in (self._polynomials, self._made, self.atoms, self.sizes, self.guards, self.pins):
            held.clear()

    @contextmanager
    def running_any_code(self) -> Iterator[None]:
        """Otherwise symbols are hashed by identity, for planning, which may always take two arrays for different."""
        before, self.hashes_values = self.hashes_values, True
        try:
            yield
        finally:
            self.hashes_values = before

    def size(self, value: int, low: int = 0, high: int = MAX_SIZE, multiple_of: int = 1) -> Any:
        """The next of a call's sizes. Arrays of size 0 and 1 follow rules of their own, so those stay plain."""
        size = self.atom(("size", len(self.sizes)), value, 0, MAX_SIZE)
        self.sizes.append(size)
        if value < 2 or low == high:
            self.is_zero(size - value)
            return value
        if not max(low, 2) <= size <= high or size % multiple_of:
            raise ValueError(f"{value} is no multiple of {multiple_of} from {low} to {high}")
        return size // multiple_of * multiple_of

    def pin(self, symbol: Symbol) -> None:
        if symbol.number not in self.pins:
            self.pins[symbol.number] = symbol, caller()
            self.is_equal(symbol, symbol.value)

    def real(self, name: str, *operands: Any) -> Any:
        if not all(math.isfinite(value_of(each)) for each in operands):
            return OPERATIONS[name](*map(_pin, operands))
        key = self._key(made := (name, *operands))
        if key not in self._made:
            self._made[key] = Real(self, float(OPERATIONS[name](*map(value_of, operands))), made)
        return self._made[key]

    def _exact_ratio(self, value: Any) -> tuple[Any, int] | None:
        """The value as an integer over a small power of two."""
        if _are_whole(value):
            return value, 1
        ratio = value.ratio if type(value) is Real else value.as_integer_ratio() if math.isfinite(value) else None
        is_small = ratio and (type(value) is Real or abs(ratio[0]) <= _SIMPLE_FRACTION)
        return ratio if ratio and is_small and not _SIMPLE_FRACTION % ratio[1] else None

    def _with_ratio(self, result: Any, numerator: Any, denominator: int) -> Any:
        if type(result) is Real and abs(numerator) < _EXACT:
            result.ratio = numerator, denominator
        return result

    def add(self, first: Any, second: Any) -> Any:
        return self.sum(first, second) if _are_whole(first, second) else self.real("+", first, second)

    def subtract(self, first: Any, second: Any) -> Any:
        return self.sum(first, second, -1) if _are_whole(first, second) else self.real("+", first, second * -1.0)

    def multiply(self, first: Any, second: Any) -> Any:
        if _are_whole(first, second):
            return self.product(first, second)
        result = self.real("*", first, second)
        if (one := self._exact_ratio(first)) and (other := self._exact_ratio(second)):
            return self._with_ratio(result, one[0] * other[0], one[1] * other[1])
        if type(first) is Real and first.ratio and type(second) is int and second == -1:
            return self._with_ratio(result, -first.ratio[0], first.ratio[1])
        return result

    def divide(self, first: Any, second: Any) -> Any:
        if not second:
            raise ZeroDivisionError("division by zero")
        if not ((one := self._exact_ratio(first)) and (other := self._exact_ratio(second))):
            return self.real("/", first, second)
        numerator, denominator = one[0] * other[1], one[1] * other[0]
        if type(denominator) is not Integer:
            return self._with_ratio(self.real("/", first, second), numerator, denominator)
        head = polynomials.leading(denominator.terms)
        share = Fraction(terms_of(numerator).get(head, 0), denominator.terms[head])
        if share and not terms_of(numerator * share.denominator - denominator * share.numerator):
            return float(share)
        return self.real("/", first, second)

    def floor_divide(self, first: Any, second: Any) -> Any:
        return self.quotient(first, second) if _are_whole(first, second) else _pin(first) // _pin(second)

    def modulo(self, first: Any, second: Any) -> Any:
        return self.remainder(first, second) if _are_whole(first, second) else _pin(first) % _pin(second)

    def power(self, base: Any, exponent: Any) -> Any:
        if not _are_whole(base, exponent) or exponent < 0:
            return self.real("**", base, exponent) if base > 0 else _pin(base) ** _pin(exponent)
        if type(exponent) is Integer or exponent > _HIGHEST_POWER:
            return _pin(base) ** _pin(exponent)
        return math.prod([base] * exponent)

    def shift_left(self, value: Any, count: Any) -> Any:
        return value * (1 << _pin(count)) if _are_whole(value) else _pin(value) << _pin(count)

    def shift_right(self, value: Any, count: Any) -> Any:
        return value // (1 << _pin(count)) if _are_whole(value) else _pin(value) >> _pin(count)

    def extreme(self, name: str, first: Any, second: Any) -> Any:
        return self.whole_extreme(name, first, second) if _are_whole(first, second) else self.real(name, first, second)

    def floor(self, value: Any) -> Any:
        if type(value) is Integer:
            return value
        if value.ratio:
            return value.ratio[0] // value.ratio[1]
        return self.atom(("floor", value), math.floor(value.value), -UNBOUNDED, UNBOUNDED)

    def round(self, value: Any) -> Any:
        if type(value) is Integer:
            return value
        if value.ratio and value.ratio[1] == 1:
            return value.ratio[0]
        return self.atom(("round", value), round(value.value), -UNBOUNDED, UNBOUNDED)

    def narrow(self, name: str, value: Any) -> Any:
        """The nearest "f32" or "f16", as a float."""
        ratio = self._exact_ratio(value)
        if name == "f32" and ratio and abs(ratio[0]) <= _EXACT_IN_FLOAT32:
            return value if type(value) is Real else value * 1.0
        return self.real(name, value)

    def is_less(self, first: Any, second: Any) -> bool:
        if _are_whole(first, second):
            return self.is_natural(second - first - 1)
        return self._holds("<", first, second)

    def is_at_most(self, first: Any, second: Any) -> bool:
        return self.is_natural(second - first) if _are_whole(first, second) else self._holds("<=", first, second)

    def is_equal(self, first: Any, second: Any) -> bool:
        return self.is_zero(first - second) if _are_whole(first, second) else not self._holds("!=", first, second)

    def _holds(self, name: str, first: Any, second: Any) -> bool:
        answer = bool(OPERATIONS[name](value_of(first), value_of(second)))
        if all(math.isfinite(value_of(each)) for each in (first, second)):
            self.guard(self.atom((name, first, second), int(answer), 0, 1)).is_fixed = True
        else:
            # A formula holds no infinity, but it can say that each symbol is still as far from one.
            for each in (first, second):
                if isinstance(each, Symbol):
                    self._as_finite(each)
        return answer

    def _as_finite(self, symbol: Symbol) -> None:
        largest = sys.float_info.max
        for test in ((-largest, symbol), (symbol, largest)) if type(symbol) is Real else ():
            self.guard(self.atom(("<=", *test), int(value_of(test[0]) <= value_of(test[1])), 0, 1)).is_fixed = True
