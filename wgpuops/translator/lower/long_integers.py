"""64-bit integers, of which the translation keeps the low 32 bits.

That is exact for sums and products that end as an index or a 32-bit value. Anything that would look at the high
bits is allowed only on values known to fit: constants, widened 32-bit values, and arguments, which a call checks.
"""

from wgpuops.translator import ir, types
from wgpuops.translator.lower import constants
from wgpuops.translator.lower.builder import Builder


def is_long(type_: types.Type) -> bool:
    scalar = types.scalar_of(type_)
    return scalar is not None and scalar.bits == 64


def is_id(value: ir.Expression) -> bool:
    while isinstance(value, ir.Convert) and not is_long(value.type):
        value = value.operands[0]
    variable = ir.root(value)
    return variable is not None and variable.is_id


def fits(value: ir.Expression, compared: bool = False) -> bool:
    """Whether the 32 bits that are kept hold the whole value."""
    scalar = types.scalar_of(value.type)
    if scalar is None:
        return not isinstance(value, ir.Construct) or all(map(fits, value.operands))
    if scalar.bits != 64:
        return True
    if (number := constants.known(value)) is not None:
        return constants.literal(types.held_in(scalar), number).value == number
    if variable := ir.root(value):
        return not variable.overflows
    if isinstance(value, ir.Convert):
        operand = value.operands[0]
        source = types.scalar_of(operand.type) or scalar
        same_range = source.kind in (scalar.kind, "bool") or (source.kind == "uint" and source.bits < 32)
        # A negative int becomes huge as a ulong and as a uint alike, so a comparison comes out the same.
        compares_alike = compared and scalar.kind == "uint"
        return fits(operand) and (same_range or compares_alike or source == types.SIZE or is_id(operand))
    if isinstance(value, ir.Operator):
        masks = [constants.known(each) for each in value.operands if value.symbol == "&"]
        if any(mask is not None and 0 <= mask < 2**31 for mask in masks):
            return True
        return value.symbol in ("/", "%", ">>", "&", "|", "^") and all(map(fits, value.operands))
    if isinstance(value, ir.Call) and value.function not in ("select", "min", "max", "clamp"):
        return isinstance(value.function, ir.Function) and value.function.name.startswith("signed_remainder_")
    return isinstance(value, ir.Construct | ir.Call) and all(map(fits, value.operands))


def require_fit(b: Builder, value: ir.Expression, use: str, compared: bool = False) -> None:
    if not fits(value, compared):
        raise b.fail(f"WGSL has no 64-bit integers, and {use} needs the high bits of this one")
