"""Keeps drivers from changing what float arithmetic means.

They treat floats as real numbers: `(x + y) - x` becomes `y`, which defeats compensated sums and rounding by a large
constant; `x * 0` becomes 0; a division by a constant zero, or under Metal's fast-math any constant infinity, becomes
undefined. So where one of these could apply, a value's bits are mixed with a zero that is only known at run time.
"""

import math
from collections.abc import Hashable

from wgpuops.translator import ir, types
from wgpuops.translator.lower import constants
from wgpuops.translator.passes.float_flow import Flow, bare, is_float
from wgpuops.translator.types import F32, U32, Matrix

# How many sums back a driver is taken to look. Copies cost it nothing.
_REACH = 4
_CONSTANT = ("constant", 0)
# Drivers cancel these against each other, and merge their products.
_INVERTIBLE = ("exp", "exp2", "log", "log2", "sqrt", "inverseSqrt")
_Terms = frozenset[tuple[Hashable, int]]


def keep_floats(module: ir.Module) -> None:
    keeper = _Keeper(module)
    for statement in keeper.flow.statements:
        statement.values = [keeper.kept(each) for each in statement.values]


def _is_sum(value: ir.Expression) -> bool:
    """Or a negation."""
    return getattr(value, "symbol", None) in ("+", "-") or getattr(value, "function", None) == "fma"


def _is_sum_of_squares(value: ir.Expression) -> bool:
    if not isinstance(value, ir.Operator) or len(value.operands) != 2:
        return False
    left, right = value.operands
    return left == right if value.symbol == "*" else value.symbol == "+" and all(map(_is_sum_of_squares, (left, right)))


def _may_cancel(value: ir.Expression) -> bool:
    return _is_sum(value) and not _is_sum_of_squares(value)


def _is_scaled(value: ir.Expression) -> bool:
    return isinstance(value, ir.Operator) and value.symbol in "*/" and any(map(constants.known_lanes, value.operands))


def _is_extreme(otherwise: ir.Expression, then: ir.Expression, test: ir.Expression) -> bool:
    """NVIDIA's driver takes `a < b ? b : a` for `max`, which drops a NaN in `a` that the original keeps."""
    is_order = isinstance(test, ir.Operator) and test.symbol in ("<", "<=", ">", ">=")
    is_open = is_float(otherwise) and constants.known_lanes(otherwise) is None
    return is_open and is_order and getattr(test, "operands", ()) in ((otherwise, then), (then, otherwise))


def _from_bits(bits: ir.Expression, zero: ir.Expression, type_: types.Type) -> ir.Expression:
    return ir.Call(type_, (ir.Operator(U32, (bits, zero), "^"),), "bitcast")


class _Keeper:
    def __init__(self, module: ir.Module) -> None:
        self.module = module
        self.flow = Flow(module)
        self._terms: dict[tuple[Hashable, int], _Terms] = {}
        self._constant: dict[Hashable, bool] = {}
        self._data: dict[tuple[ir.Expression, int], bool] = {}
        self._counted: dict[tuple[ir.Expression, int], bool] = {}

    def hidden(self, value: ir.Expression, *, apart: bool = False) -> ir.Expression:
        """One that is hidden `apart` cannot be shown to equal the same value hidden in the usual way."""
        zero = ir.Operator(U32, (self.module.zero, constants.unsigned(1)), "<<") if apart else self.module.zero
        if isinstance(value.type, Matrix):
            return ir.Operator(value.type, (value, self.hidden(ir.Literal(F32, 1.0), apart=apart)), "*")
        if isinstance(value, ir.Literal):
            return _from_bits(constants.unsigned(constants.float_bits(value.value)), zero, value.type)
        # `opaque` adds the zero, since with `^` it would cancel in a value that is hidden twice.
        width = types.width_of(value.type)
        return ir.Call(value.type, (value, zero), f"opaque{width}" if width > 1 else "opaque")

    def kept(self, value: ir.Expression) -> ir.Expression:
        if isinstance(value, ir.Literal):
            return value if math.isfinite(value.value) else self.hidden(value)
        if not isinstance(value, ir.Operation):
            return value
        operands = [self.kept(each) for each in value.operands]
        name = value.function if isinstance(value, ir.Call) else None
        if name in ("from_bits", "as_computed"):
            return _from_bits(operands[0], self.module.zero, F32) if name == "from_bits" else self.hidden(operands[0])
        if name == "fma" and self._is_residual(*value.operands):
            return self._exact_residual(*operands)
        if name in ("fma", "mix", "dot", "cross"):
            for i in (2,) if name == "mix" else (0, 1):
                factor = value.operands[i]
                is_dropped = name in ("fma", "mix") and (self._unit_signs(factor) or self._is_counted(factor, 2))
                if is_dropped or self._may_be_zero(factor):
                    operands[i] = self.hidden(operands[i])
        if name == "fma" and any(map(self._unit_signs, value.operands[:2])):
            operands[2] = self.hidden(operands[2])  # it is a sum, whose terms could cancel
        if name == "select" and _is_extreme(*value.operands):
            operands[0] = self.hidden(operands[0])
        if name in _INVERTIBLE and self._is_result_of(value.operands[0], _INVERTIBLE):
            operands[0] = self.hidden(operands[0])
        if isinstance(value, ir.Operator) and len(operands) == 2 and is_float(value):
            for count, i in enumerate(self._at_risk(value.symbol, *map(bare, value.operands))):
                operands[i] = self.hidden(operands[i], apart=count > 0)
        return ir.with_operands(value, tuple(operands))

    def _at_risk(self, symbol: str, left: ir.Expression, right: ir.Expression) -> list[int]:
        """Which operands to hide."""
        pair = (left, right)
        if not (is_float(left) and is_float(right)):
            return []
        numbers = [constants.known_lanes(each) for each in pair]
        if self.module.is_precise:
            return [i for i, lanes in enumerate(numbers) if not lanes or 0 in lanes]
        if symbol in "*/" and any(isinstance(each.type, Matrix) for each in pair):
            return []
        if symbol == "/":
            if numbers[1] and all(numbers[1]):
                return []
            # Mesa drops a store if it finds that the divisor is 0, and it has too many ways of finding that to follow.
            is_folded = not self._is_loaded(right) or self._may_be_same(left, right)
            # A driver takes 0 / x for 0, even where x is 0 or NaN.
            is_lost = self._may_be_zero(left) or self._is_counted(left) or (is_folded and self._is_ever_zero(left))
            return [1] * is_folded + [0] * is_lost
        if symbol == "*":
            if zeros := [i for i, each in enumerate(pair) if self._may_be_zero(each)]:
                return zeros
            if not any(numbers) and (counts := [i for i, each in enumerate(pair) if self._is_counted(each, 2)]):
                return counts
            if all(self._is_result_of(each, _INVERTIBLE) for each in pair):
                return [0]
            # Two factors would be multiplied together first, and a large one may be there to overflow.
            is_chain = any(map(_is_scaled, pair))
            is_scaled = any(lanes and (is_chain or not 2**-60 < abs(lanes[0]) < 2**60) for lanes in numbers)
            return [i for i, lanes in enumerate(numbers) if is_scaled and not lanes]
        if zeros := [i for i, lanes in enumerate(numbers) if lanes and 0 in lanes and (symbol, i) != ("-", 1)]:
            return zeros  # the sum is +0 where the other operand, or its negation, is -0
        if left == right:
            return [0] * (symbol == "-")
        sign = 1 if symbol == "+" else -1
        first, second = self._sum(left, _REACH), self._sum(right, _REACH)
        merges = _CONSTANT in first and _CONSTANT in second
        if not merges and not any((term, -way * sign) in first for term, way in second):
            # Mesa adds a constant to a sum's first term, so that `(a - b) + 1e-5` loses it.
            return [
                i
                for i, other in enumerate((second, first))
                if _CONSTANT in other and any(map(_may_cancel, self.flow.origins(pair[i])))
            ]
        return [i for i, terms in enumerate((first, second)) if len(terms) > 1]

    def _sum(self, value: ir.Expression, reach: int) -> _Terms:
        """The value itself and whatever it may be a sum of, each with its sign. All constants count as one."""
        value = bare(value)
        if isinstance(value, ir.Literal):
            return frozenset([_CONSTANT] if value.value and math.isfinite(value.value) else [])
        if isinstance(value, ir.Operator) and value.symbol in "+-":
            *first, last = (self._sum(each, reach) for each in value.operands)
            return frozenset((term, -way if value.symbol == "-" else way) for term, way in last).union(*first)
        own: _Terms = frozenset([(value, 1)])
        if isinstance(value, ir.Call) and value.function == "fma":
            return own | self._sum(value.operands[2], reach)
        if isinstance(value, ir.Operator) and value.symbol in "*/":
            pairs = [value.operands, value.operands[::-1]] if value.symbol == "*" else [value.operands]
            scaled = [(self._sum(each, reach), signs) for each, factor in pairs if (signs := self._unit_signs(factor))]
            return own.union((term, way * sign) for terms, signs in scaled for term, way in terms for sign in signs)
        if not reach:
            return own
        key = self.flow.key(value) or value
        if (key, reach) not in self._terms:
            found = [
                self._sum(each, reach - 1)
                if _is_sum(each) or isinstance(each, ir.Operator | ir.Literal)
                else [(each, 1)]
                for each in self.flow.origins(value)[1:]
            ]
            self._terms[key, reach] = frozenset().union(*found)
        return own | self._terms[key, reach]

    def _unit_signs(self, value: ir.Expression) -> set[int]:
        """Which of 1 and -1 it may be. A driver drops such a factor."""
        return {
            int(each.value)
            for each in self.flow.origins(value)
            if isinstance(each, ir.Literal) and abs(each.value) == 1
        }

    def _is_result_of(self, value: ir.Expression, names: tuple[str, ...]) -> bool:
        return any(isinstance(each, ir.Call) and each.function in names for each in self.flow.origins(value))

    def _may_be_same(self, left: ir.Expression, right: ir.Expression) -> bool:
        shared = set(self.flow.origins(left)).intersection(self.flow.origins(right))
        return left == right or any(constants.known_lanes(each) is None for each in shared)

    def _is_counted(self, value: ir.Expression, reach: int = _REACH) -> bool:
        """Whether it comes of an integer that a driver may know to be 0, such as an index along an axis of size 1."""
        if (value, reach) not in self._counted:
            self._counted[value, reach] = bool(reach) and any(
                self._is_counted(operand, reach - 1)
                if is_float(operand)
                else isinstance(each, ir.Convert) and not self._is_data(operand)
                for each in self.flow.origins(value)
                if isinstance(each, ir.Operation) and not isinstance(each, ir.Member | ir.Index)
                for operand in each.operands
            )
        return self._counted[value, reach]

    def _is_data(self, value: ir.Expression, reach: int = 2 * _REACH) -> bool:
        """Whether it comes of an argument or of memory, as a quantised weight does."""
        if (value, reach) not in self._data:
            self._data[value, reach] = any(
                getattr(ir.root(each), "space", None) in ("uniform", "storage", "workgroup")
                or (reach and any(self._is_data(operand, reach - 1) for operand in getattr(each, "operands", ())))
                for each in self.flow.origins(value)
            )
        return self._data[value, reach]

    def _is_loaded(self, value: ir.Expression) -> bool:
        """Whether it is an element of a buffer, which the kernel has not stored itself."""
        return getattr(ir.root(value), "space", None) == "storage" and len(self.flow.origins(value)) == 1

    def _is_ever_zero(self, value: ir.Expression) -> bool:
        return any(constants.known(each) == 0 for each in self.flow.origins(value))

    def _may_be_zero(self, value: ir.Expression) -> bool:
        """Whether a driver may find a constant zero in it."""
        if not is_float(value):
            return False
        if getattr(ir.root(value), "space", None) == "storage":
            return self._is_ever_zero(value)
        lanes = constants.known_lanes(bare(value))
        return 0 in lanes if lanes else self._may_be_constant(value, may_be_any=False)

    def _may_be_constant(self, value: ir.Expression, may_be_any: bool = True) -> bool:
        """Whether a driver may work it out from constants. Without `may_be_any`, only a possible zero counts."""
        value = bare(value)
        if isinstance(value, ir.Literal):
            return may_be_any or value.value == 0
        if isinstance(value, ir.Name) and not value.variable.is_local:
            table = value.variable.initial if value.variable.space != "override" else None
            is_open = value.variable.space in ("override", "const", "private")
            return is_open and (may_be_any or table is None or self._may_be_constant(table, may_be_any))
        if isinstance(value, ir.Construct) and value.operands and not may_be_any:
            return any(self._may_be_constant(each, may_be_any) for each in value.operands)
        is_part = isinstance(value, ir.Member) and ir.root(value) and value.operands[0].type in self.flow.aliased
        key = self.flow.key(value.operands[0] if is_part and isinstance(value, ir.Member) else value)
        if isinstance(value, ir.Member | ir.Index) and not getattr(ir.root(value), "is_local", False):
            return self._may_be_constant(value.operands[0], may_be_any)
        if key is None:
            return isinstance(value, ir.Operation) and all(map(self._may_be_constant, value.operands))
        if (key, may_be_any) not in self._constant:
            self._constant[key, may_be_any] = True
            written = self.flow.definitions.get(key, [])
            # Each call of a function is compiled by itself.
            owner = key
            while isinstance(owner, tuple):
                owner = owner[0]
            needs = any if getattr(owner, "space", "") in ("parameter", "pointer") else all
            is_plain = may_be_any or (len(written) > 1 and needs is all)
            self._constant[key, may_be_any] = bool(written) and needs(
                self._may_be_constant(x, is_plain) for x in written
            )
        return self._constant[key, may_be_any]

    def _is_residual(self, a: ir.Expression, b: ir.Expression, c: ir.Expression) -> bool:
        """Whether it is `fma(a, b, -(a * b))`, which is 0 on a device that does not fuse."""
        products: list[ir.Expression] = [ir.Operator(c.type, pair, "*") for pair in ((a, b), (b, a))]
        products += [ir.Call(c.type, (each,), "as_computed") for each in products]
        return any((each, -1) in self._sum(c, _REACH) for each in products)

    def _exact_residual(self, a: ir.Expression, b: ir.Expression, c: ir.Expression) -> ir.Expression:
        """Halves of 12 bits multiply exactly."""
        unsigned = types.with_scalar(c.type, U32)
        mask = (
            constants.unsigned(0xFFFFF000)
            if unsigned is U32
            else ir.Construct(unsigned, (constants.unsigned(0xFFFFF000),))
        )
        halves = []
        for each in (a, b):
            high = ir.Call(
                c.type, (ir.Operator(unsigned, (ir.Call(unsigned, (each,), "bitcast"), mask), "&"),), "bitcast"
            )
            halves.append((high, self.hidden(ir.Operator(c.type, (each, high), "-"))))
        for x in halves[0]:
            for y in halves[1]:
                c = ir.Operator(c.type, (self.hidden(c), ir.Operator(c.type, (x, y), "*")), "+")
        return c
