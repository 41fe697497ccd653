"""Numbers that follow a call's sizes.

They are no subclass of int or float, whose value C code could read unseen. The ways out are a comparison, which records
its answer as a guard, and a conversion, which pins the number. Once its scope has closed, a symbol is just its value.
"""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from wgpuops.sizes.polynomials import Polynomial

if TYPE_CHECKING:
    from wgpuops.sizes.scope import Scope

_PLAIN = (int, float, bool)


def _binary(plain: Callable[[Any, Any], Any], rule: str | None = None, *, swapped: bool = False) -> Any:
    """An operator, which the scope's method named `rule` carries out on symbols. Without one it pins them."""

    def method(self: "Symbol", other: Any) -> Any:
        scope, kind = self.scope, type(other)
        if kind is Integer or kind is Real:
            if not scope.is_open:
                return plain(other, self.value) if swapped else plain(self.value, other)
            other = other if other.scope is scope else other.pin()
        elif kind not in _PLAIN:
            return NotImplemented
        if rule is None or not scope.is_open:
            mine, other = self.pin(), other if type(other) in _PLAIN else other.pin()
            return plain(other, mine) if swapped else plain(mine, other)
        # Layers repeat, and so do their sums. Symbols cannot be keys, and 1 is not 1.0, nor 0.0 -0.0.
        key = (method, other) if kind is int else (method, None, repr(other) if type(other) in _PLAIN else other.number)
        if (result := self.known.get(key)) is None:
            carry_out = getattr(scope, rule)
            result = self.known[key] = carry_out(other, self) if swapped else carry_out(self, other)
        return result

    return method


def _both(plain: Callable[[Any, Any], Any], rule: str | None = None) -> tuple[Any, Any]:
    return _binary(plain, rule), _binary(plain, rule, swapped=True)


def _pinning(convert: Callable[..., Any]) -> Any:
    return lambda self, *args: convert(self.pin(), *args)


class Symbol:
    """`value` is that of the call being traced. `made` is its operation and operands, unless it is a polynomial."""

    __slots__ = ("known", "made", "number", "scope", "value")

    def __init__(self, scope: "Scope", value: Any, made: tuple[Any, ...] | None) -> None:
        self.scope = scope
        self.value = value
        self.made = made
        self.number = next(scope.numbers)
        self.known: dict[tuple[Any, ...], Any] = {}

    def pin(self) -> Any:
        """The value, after which the plan serves only the sizes that give the same."""
        if self.scope.is_open:
            self.scope.pin(self)
        return self.value

    __add__, __radd__ = _both(operator.add, "add")
    __sub__, __rsub__ = _both(operator.sub, "subtract")
    __mul__, __rmul__ = _both(operator.mul, "multiply")
    __truediv__, __rtruediv__ = _both(operator.truediv, "divide")
    __floordiv__, __rfloordiv__ = _both(operator.floordiv, "floor_divide")
    __mod__, __rmod__ = _both(operator.mod, "modulo")
    __pow__, __rpow__ = _both(operator.pow, "power")
    __lshift__, __rlshift__ = _both(operator.lshift, "shift_left")
    __rshift__, __rrshift__ = _both(operator.rshift, "shift_right")
    __and__, __rand__ = _both(operator.and_)
    __or__, __ror__ = _both(operator.or_)
    __xor__, __rxor__ = _both(operator.xor)
    __lt__, __gt__ = _both(operator.lt, "is_less")
    __le__, __ge__ = _both(operator.le, "is_at_most")
    __eq__ = _binary(operator.eq, "is_equal")
    __float__, __str__, __repr__, __format__ = map(_pinning, (float, str, repr, format))
    __invert__ = _pinning(operator.invert)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        # Adding zero makes 0.0 of -0.0.
        return self.scope.extreme("max", self, -self) + 0 if self.scope.is_open else abs(self.value)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __floor__(self) -> Any:
        return self.scope.floor(self) if self.scope.is_open else math.floor(self.value)

    def __ceil__(self) -> Any:
        return -math.floor(-self)

    def __trunc__(self) -> Any:
        return math.floor(self) if self >= 0 else math.ceil(self)

    def __round__(self, digits: int | None = None) -> Any:
        return self.scope.round(self) if digits is None and self.scope.is_open else round(self.pin(), digits)

    def __int__(self) -> int:
        whole = math.trunc(self)
        return int(whole.pin() if isinstance(whole, Symbol) else whole)

    def __hash__(self) -> int:
        # A lookup that misses compares nothing, so it would leave no guard.
        return hash(self.pin()) if self.scope.hashes_values else object.__hash__(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(x.shape[0], int)` takes the branch that it does for any other call."""
        return type(self.value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "value" or not hasattr(self.value, name):
            raise AttributeError(f"a size has no attribute {name!r}")
        return getattr(self.pin(), name)

    def __copy__(self) -> "Symbol":
        return self

    def __deepcopy__(self, memo: object) -> "Symbol":
        return self

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self.value), (self.pin(),)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.pin(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        """NumPy gives a Python number the dtype of the array beside it, which it would not do for `__array__`."""
        if any(hasattr(each, "__array_ufunc__") and not isinstance(each, _OF_NUMPY) for each in inputs):
            return NotImplemented
        return getattr(ufunc, method)(*map(_plain, inputs), **keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: dict[str, Any]) -> Any:
        if not all(issubclass(kind, _OF_NUMPY) for kind in types):
            return NotImplemented
        return function._implementation(*map(_plain, args), **{name: _plain(each) for name, each in keywords.items()})


def _plain(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_plain, value))
    return value.pin() if isinstance(value, Symbol) else value


_OF_NUMPY = (Symbol, np.ndarray, np.generic)


class Integer(Symbol):
    """A polynomial of atoms, which are sizes and the results of other operations. It lies from `low` to `high`."""

    __slots__ = ("high", "low", "terms")

    def __init__(
        self, scope: "Scope", value: int, made: tuple[Any, ...] | None, terms: Polynomial, low: int, high: int
    ) -> None:
        super().__init__(scope, value, made)
        self.terms = terms
        self.low = low
        self.high = high

    __index__ = _pinning(operator.index)

    def bit_length(self) -> int:
        length: int = self.value.bit_length()
        return length if (1 << length) >> 1 <= abs(self) < 1 << length else int(self).bit_length()


class Real(Symbol):
    """A float. If it is one integer over another, correctly rounded, `ratio` holds them."""

    __slots__ = ("ratio",)

    def __init__(self, scope: "Scope", value: float, made: tuple[Any, ...]) -> None:
        super().__init__(scope, value, made)
        self.ratio: tuple[Any, int] | None = None
