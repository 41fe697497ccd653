"""64-bit integers, of which the translation keeps the low 32 bits.

That is exact for sums and products that end as an index or a 32-bit value, and for anything done to values known to
fit: constants, widened 32-bit values, and arguments, which a call checks. A comparison or division of other values,
as in taking a flat index apart, works them out again in two words. One can also be read from memory, and copied.
Any other use of the high bits is refused.
"""

from wgpuops.translator import ir, types
from wgpuops.translator.lower import arithmetic, calls, constants, vectors
from wgpuops.translator.lower.builder import Builder
from wgpuops.translator.lower.values import Form, Region

WORDS = types.Vector(types.U32, 2)
_FUNCTIONS = {"+": "long_add", "-": "long_subtract", "*": "long_multiply"}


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
        return isinstance(value.function, ir.Function) and not value.function.overflows
    return isinstance(value, ir.Construct | ir.Call) and all(map(fits, value.operands))


def require_fit(b: Builder, value: ir.Expression, use: str) -> None:
    if not fits(value):
        raise _refusal(b, use)


def both_words(b: Builder, value: ir.Expression, use: str) -> ir.Expression:
    """The whole value, low word first."""
    scalar = arithmetic.scalar_in(b, value)
    if (number := constants.known(value)) is not None:
        return vectors.constant(WORDS, [number, int(number) >> 32])
    if isinstance(value, ir.Convert):
        return both_words(b, value.operands[0], use)
    if fits(value):
        low = arithmetic.convert(b, value, types.held_in(scalar) if scalar.is_integer else types.U32)
        return (
            calls.library(b, "widen", low)
            if scalar.kind == "int"
            else vectors.assemble(WORDS, [low, constants.unsigned(0)])
        )
    if isinstance(value, ir.Name) and value.variable in b.long_variables:
        form, words = b.long_variables[value.variable]
        if words is None and not form.both_words:
            form.both_words = True
            b.revise()
        return words or constants.zero(WORDS)
    if isinstance(value, ir.Operator) and value.symbol in _FUNCTIONS:
        operands = [both_words(b, each, use) for each in value.operands]
        return calls.library(b, _FUNCTIONS[value.symbol], *[constants.zero(WORDS), *operands][-2:])
    if isinstance(value, ir.Operator) and value.symbol == "<<":
        factor = vectors.constant(WORDS, [1 << int(constants.known(value.operands[1]) or 0), 0])
        return calls.library(b, "long_multiply", both_words(b, value.operands[0], use), factor)
    if isinstance(value, ir.Call) and value.function == "select":
        otherwise, then = (both_words(b, each, use) for each in value.operands[:2])
        return vectors.select(b, value.operands[2], then, otherwise)
    raise _refusal(b, use)


def binary(b: Builder, symbol: str, left: ir.Expression, right: ir.Expression) -> ir.Expression:
    """A comparison, `/` or `%` of values that may not fit."""
    if not isinstance(left.type, types.Scalar):
        raise _refusal(b, f"'{symbol}'")
    x, y = (both_words(b, each, f"'{symbol}'") for each in (left, right))
    if symbol in ("==", "!="):
        return ir.Call(types.BOOL, (arithmetic.binary(b, symbol, x, y),), "all" if symbol == "==" else "any")
    if symbol in constants.COMPARISONS:
        less = calls.library(b, f"{left.type}_less", *((x, y) if symbol in ("<", ">=") else (y, x)))
        return arithmetic.negation(b, less) if "=" in symbol else less
    x, y = (vectors.share(b, each) if symbol == "%" else each for each in (x, y))
    words = calls.library(b, f"{left.type}_divide", x, y)
    if symbol == "%":
        words = calls.library(b, "long_subtract", x, calls.library(b, "long_multiply", words, y))
    return from_words(b, left.type, words, "quotient" if symbol == "/" else "rest")


def shift_right(b: Builder, value: ir.Expression, count: int) -> ir.Expression:
    """By less than 32."""
    if not isinstance(value.type, types.Scalar):
        raise _refusal(b, "'>>'")
    words = calls.library(b, f"{value.type}_shift", both_words(b, value, "'>>'"), constants.unsigned(count))
    return from_words(b, value.type, words, "shifted")


def from_words(b: Builder, type_: types.Type, words: ir.Expression, name: str) -> ir.Expression:
    words = vectors.snapshot(b, words, name)
    low = b.temporary(type_, "low_bits", ir.Convert(type_, (vectors.lane(words, 0),)))
    low.overflows, b.long_variables[low] = True, (Form(), words)
    return ir.name(low)


def follow(b: Builder, region: Region, value: ir.Expression | None, is_new: bool) -> None:
    """Call before a variable is declared or assigned to, to keep both its words if something needs them."""
    if not (isinstance(region.type, types.Scalar) and is_long(region.type)) or region.form.flat:
        return
    variable, form = region.variable, region.form
    if variable.space != "function":
        if form.both_words:
            raise _refusal(b, "a later comparison or division")
        return
    words = both_words(b, value, "a later comparison or division") if form.both_words and value else None
    if is_new:
        kept = ir.name(b.temporary(WORDS, f"{variable.name}_words", words)) if form.both_words else None
        b.long_variables[variable] = (form, kept)
    elif words is not None and (target := b.long_variables[variable][1]) is not None:
        b.emit(ir.Assign([target, words]))


def _refusal(b: Builder, use: str) -> Exception:
    return b.fail(f"WGSL has no 64-bit integers, and {use} needs the high bits of this one")
