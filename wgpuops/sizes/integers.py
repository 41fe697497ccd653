"""Exact arithmetic on sizes, and the guards that comparing them leaves."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from wgpuops.sizes import polynomials
from wgpuops.sizes.formulas import OPERATIONS
from wgpuops.sizes.polynomials import Polynomial
from wgpuops.sizes.symbols import Integer

# An int or an Integer.
Whole: TypeAlias = Any
# Past any float.
UNBOUNDED = 1 << 1024


@dataclass
class Guard:
    """All that has been asked of one polynomial, beyond what its bounds already showed."""

    subject: Integer
    low: int | None = None
    high: int | None = None
    # It must keep its value. Its bounds stay wide, so that plans which differ only in that share their shaders.
    is_fixed: bool = False
    excluded: set[int] = field(default_factory=set)


def bounds_of(value: Whole) -> tuple[int, int]:
    return (value.low, value.high) if type(value) is Integer else (value, value)


def value_of(value: Any) -> Any:
    return value if type(value) in (int, float, bool) else value.value


def terms_of(value: Whole) -> Polynomial:
    return value.terms if type(value) is Integer else polynomials.constant(int(value))


class Integers:
    """Bounds, and the simplifications that rest on them, hold wherever the guards so far do."""

    def __init__(self) -> None:
        self.numbers = itertools.count()
        self.atoms: list[Integer] = []
        self.guards: dict[int, Guard] = {}
        self._polynomials: dict[frozenset[Any], Integer] = {}
        self._made: dict[tuple[Any, ...], Any] = {}

    def atom(self, made: tuple[Any, ...], value: int, low: int, high: int) -> Integer:
        key = self._key(made)
        if key not in self._made:
            terms = {(len(self.atoms),): 1}
            self.atoms.append(Integer(self, value, made, terms, low, high))  # type: ignore[arg-type]
            self._made[key] = self._polynomials[frozenset(terms.items())] = self.atoms[-1]
        found: Integer = self._made[key]
        return found

    @staticmethod
    def _key(made: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple([repr(each) if type(each) in (str, int, float, bool) else each.number for each in made])

    def _of(self, terms: Polynomial, low: int = -UNBOUNDED, high: int = UNBOUNDED) -> Whole:
        """The one symbol with these terms, now known to lie within these bounds as well."""
        if not any(terms):
            return terms.get((), 0)
        key = frozenset(terms.items())
        if (found := self._polynomials.get(key)) is None:
            value = sum(each * math.prod(self.atoms[atom].value for atom in part) for part, each in terms.items())
            found = self._polynomials[key] = Integer(self, value, None, terms, low, high)  # type: ignore[arg-type]
            self.refresh(found)
        found.low, found.high = max(found.low, low), min(found.high, high)
        return found

    def refresh(self, symbol: Integer) -> None:
        """Narrow its bounds by those that its atoms have by now."""
        lows, highs = 0, 0
        for monomial, coefficient in symbol.terms.items():
            low = high = coefficient
            for atom in map(self.atoms.__getitem__, monomial):
                corners = (low * atom.low, low * atom.high, high * atom.low, high * atom.high)
                low, high = min(corners), max(corners)
            lows, highs = lows + low, highs + high
        symbol.low, symbol.high = max(symbol.low, lows), min(symbol.high, highs)

    def sum(self, first: Whole, second: Whole, sign: int = 1) -> Whole:
        (low, high), others = bounds_of(first), [sign * each for each in bounds_of(second)]
        terms = polynomials.added(terms_of(first), terms_of(second), sign)
        return self._of(terms, low + min(others), high + max(others))

    def product(self, first: Whole, second: Whole) -> Whole:
        corners = [one * other for one in bounds_of(first) for other in bounds_of(second)]
        return self._of(polynomials.multiplied(terms_of(first), terms_of(second)), min(corners), max(corners))

    def quotient(self, dividend: Whole, divisor: Whole) -> Whole:
        if not divisor:
            raise ZeroDivisionError("integer division or modulo by zero")
        if divisor < 0:
            return -dividend // -divisor
        least, most = bounds_of(divisor)
        corners = [one // other for one in bounds_of(dividend) for other in (max(least, 1), most)]
        low, high = min(corners), max(corners)
        if (terms := polynomials.exact_quotient(terms_of(dividend), terms_of(divisor))) is not None:
            return self._of(terms, low, high)
        if low == high:
            return low
        if type(divisor) is not Integer:
            return self._of(terms_of(self._by_constant(dividend.terms, divisor)), low, high)
        if bounds_of(dividend)[0] >= 0 and bounds_of(divisor - dividend)[0] > 0:
            return 0
        return self.atom(("//", dividend, divisor), value_of(dividend) // divisor.value, low, high)

    def _by_constant(self, terms: Polynomial, divisor: int) -> Whole:
        """In one form however it was come by: a stride of 2 twice over gives the same size as a stride of 4."""
        whole = {part: each // divisor for part, each in terms.items() if part and not each % divisor}
        rest = {part: each for part, each in terms.items() if part and each % divisor}
        shift = terms.get((), 0)
        if not rest:
            return self._of(whole) + shift // divisor
        sign = 1 if rest[polynomials.leading(rest)] > 0 else -1
        common = math.gcd(divisor, *rest.values())
        shift, divisor = (shift if sign > 0 else divisor - 1 - shift) // common, divisor // common
        inner = self._of({part: sign * each // common for part, each in rest.items()})
        if inner.made and inner.made[0] == "//" and type(inner.made[2]) is int:
            _, dividend, first = inner.made
            return self._of(whole) + sign * ((dividend + shift * first) // (first * divisor))
        inner += shift % divisor
        low, high = inner.low // divisor, inner.high // divisor
        atom = low if low == high else self.atom(("//", inner, divisor), inner.value // divisor, low, high)
        return self._of(whole) + sign * (atom + shift // divisor)

    def remainder(self, dividend: Whole, divisor: Whole) -> Whole:
        result = dividend - dividend // divisor * divisor
        return self._of(terms_of(result), 0, bounds_of(divisor)[1] - 1) if divisor > 0 else result

    def whole_extreme(self, name: str, first: Whole, second: Whole) -> Whole:
        """The "min" or "max", without learning which that is."""
        if type(difference := first - second) is Integer:
            self.refresh(difference)
        low, high = bounds_of(difference)
        if low >= 0 or high <= 0:
            return first if (low >= 0) == (name == "max") else second
        pick = OPERATIONS[name]
        lows, highs = zip(bounds_of(first), bounds_of(second), strict=True)
        operands = sorted((first, second), key=lambda each: getattr(each, "number", -1))
        return self.atom((name, *operands), pick(map(value_of, operands)), pick(lows), pick(highs))

    def _normal(self, symbol: Integer) -> tuple[Integer, int, int]:
        """(subject, factor, shift) for `symbol = factor * subject + shift`, so that like questions share a guard."""
        terms = {part: each for part, each in symbol.terms.items() if part}
        factor = math.gcd(*terms.values()) * (1 if terms[polynomials.leading(terms)] > 0 else -1)
        subject = self._of({part: each // factor for part, each in terms.items()})
        self.refresh(subject)
        return subject, factor, symbol.terms.get((), 0)

    def guard(self, subject: Integer) -> Guard:
        return self.guards.setdefault(subject.number, Guard(subject))

    def is_natural(self, value: Whole) -> bool:
        """Whether it is at least zero."""
        low, high = bounds_of(value)
        if low >= 0 or high < 0:
            return low >= 0
        subject, factor, shift = self._normal(value)
        # The answer changes between this and the next.
        edge = (-shift - 1) // factor if factor > 0 else shift // -factor
        if subject.low <= edge < subject.value:
            subject.low = self.guard(subject).low = edge + 1
        elif subject.value <= edge < subject.high:
            subject.high = self.guard(subject).high = edge
        return bool(value.value >= 0)

    def is_zero(self, value: Whole) -> bool:
        low, high = bounds_of(value)
        if low > 0 or high < 0 or low == high:
            return low == high == 0
        subject, factor, shift = self._normal(value)
        root, is_fraction = divmod(-shift, factor)
        if is_fraction or not subject.low <= root <= subject.high:
            return False
        if root == subject.value:
            self.guard(subject).is_fixed = True
        elif root in (subject.low, subject.high):
            self.is_natural(subject - root - (root == subject.low))
        else:
            self.guard(subject).excluded.add(root)
        return bool(root == subject.value)
