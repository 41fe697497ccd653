"""Rounds quotients and square roots to the nearest float, for a language that promises it.

WGSL's may be a few units in the last place off, which becomes a whole unit in `int(x / step)` or `int(sqrtf(n))`.
"""

import math

from wgpuops.translator import ir
from wgpuops.translator.lower import constants
from wgpuops.translator.types import F32, STRAY_DOUBLE


def round_exactly(module: ir.Module) -> None:
    """The standard functions promise less, so they keep the quick forms."""
    for function in module.functions:
        for statement in () if function.standard else ir.statements(function.body):
            statement.values = [_refined(each) for each in statement.values]


def _refined(value: ir.Expression) -> ir.Expression:
    if not isinstance(value, ir.Operation):
        return value
    operands = tuple(map(_refined, value.operands))
    if value.type in (F32, STRAY_DOUBLE):
        if isinstance(value, ir.Operator) and value.symbol == "/" and not _is_power_of_two(operands[1]):
            return ir.Call(value.type, operands, "refined_quotient")
        if isinstance(value, ir.Call) and value.function == "sqrt":
            return ir.Call(value.type, operands, "refined_root")
    return ir.with_operands(value, operands)


def _is_power_of_two(value: ir.Expression) -> bool:
    number = constants.known(value)
    return number is not None and abs(math.frexp(number)[0]) == 0.5
