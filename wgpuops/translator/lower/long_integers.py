"""64-bit integers, of which the translation keeps the low 32 bits.

That is exact for sums and products that end as an index or a 32-bit value, and for anything done to values known to
fit: constants, widened 32-bit values, and arguments, which a call checks. A comparison or division of other values,
as in taking a flat index apart, works them out again in two words. One can also be read from memory, and copied.
Any other use of the high bits is refused.
"""

from wgpuops.translator import ir, types
from wgpuops.translator.lower import arithmetic, constants, vectors
from wgpuops.translator.lower.context import Context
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


def require_fit(cx: Context, value: ir.Expression, use: str) -> None:
    if not fits(value):
        raise _refusal(cx, use)


def both_words(cx: Context, value: ir.Expression, use: str) -> ir.Expression:
    """The whole value, low word first."""
    scalar = arithmetic.scalar_in(cx, value)
    if (number := constants.known(value)) is not None:
        return vectors.constant(WORDS, [number, int(number) >> 32])
    if isinstance(value, ir.Convert):
        return both_words(cx, value.operands[0], use)
    if fits(value):
        low = arithmetic.convert(cx, value, types.held_in(scalar) if scalar.is_integer else types.U32)
        return cx.call("widen", low) if scalar.kind == "int" else vectors.assemble(WORDS, [low, constants.unsigned(0)])
    if isinstance(value, ir.Name) and value.variable in cx.long_variables:
        form, words = cx.long_variables[value.variable]
        if words is None and not form.both_words:
            form.both_words = True
            cx.revise()
        return words or constants.zero(WORDS)
    if isinstance(value, ir.Operator) and value.symbol in _FUNCTIONS:
        operands = [both_words(cx, each, use) for each in value.operands]
        return cx.call(_FUNCTIONS[value.symbol], *[constants.zero(WORDS), *operands][-2:])
    if isinstance(value, ir.Operator) and value.symbol == "<<":
        factor = vectors.constant(WORDS, [1 << int(constants.known(value.operands[1]) or 0), 0])
        return cx.call("long_multiply", both_words(cx, value.operands[0], use), factor)
    if isinstance(value, ir.Call) and value.function == "select":
        otherwise, then = (both_words(cx, each, use) for each in value.operands[:2])
        return vectors.select(cx, value.operands[2], then, otherwise)
    raise _refusal(cx, use)


def binary(cx: Context, symbol: str, left: ir.Expression, right: ir.Expression) -> ir.Expression:
    """A comparison, `/` or `%` of values that may not fit."""
    if not isinstance(left.type, types.Scalar):
        raise _refusal(cx, f"'{symbol}'")
    x, y = (both_words(cx, each, f"'{symbol}'") for each in (left, right))
    if symbol in ("==", "!="):
        return ir.Call(types.BOOL, (arithmetic.binary(cx, symbol, x, y),), "all" if symbol == "==" else "any")
    if symbol in constants.COMPARISONS:
        less = cx.call(f"{left.type}_less", *((x, y) if symbol in ("<", ">=") else (y, x)))
        return arithmetic.negation(cx, less) if "=" in symbol else less
    x, y = (vectors.share(cx, each) if symbol == "%" else each for each in (x, y))
    words = cx.call(f"{left.type}_divide", x, y)
    if symbol == "%":
        words = cx.call("long_subtract", x, cx.call("long_multiply", words, y))
    return from_words(cx, left.type, words, "quotient" if symbol == "/" else "rest")


def shift_right(cx: Context, value: ir.Expression, count: int) -> ir.Expression:
    """By less than 32."""
    if not isinstance(value.type, types.Scalar):
        raise _refusal(cx, "'>>'")
    words = cx.call(f"{value.type}_shift", both_words(cx, value, "'>>'"), constants.unsigned(count))
    return from_words(cx, value.type, words, "shifted")


def from_words(cx: Context, type_: types.Type, words: ir.Expression, name: str) -> ir.Expression:
    words = vectors.snapshot(cx, words, name)
    low = cx.temporary(type_, "low_bits", ir.Convert(type_, (vectors.lane(words, 0),)))
    low.overflows, cx.long_variables[low] = True, (Form(), words)
    return ir.name(low)


def follow(cx: Context, region: Region, value: ir.Expression | None, is_new: bool) -> None:
    """Call before a variable is declared or assigned to, to keep both its words if something needs them."""
    if not (isinstance(region.type, types.Scalar) and is_long(region.type)) or region.form.flat:
        return
    variable, form = region.variable, region.form
    if variable.space != "function":
        if form.both_words:
            raise _refusal(cx, "a later comparison or division")
        return
    words = both_words(cx, value, "a later comparison or division") if form.both_words and value else None
    if is_new:
        kept = ir.name(cx.temporary(WORDS, f"{variable.name}_words", words)) if form.both_words else None
        cx.long_variables[variable] = (form, kept)
    elif words is not None and (target := cx.long_variables[variable][1]) is not None:
        cx.emit(ir.Assign([target, words]))


def _refusal(cx: Context, use: str) -> Exception:
    return cx.fail(f"WGSL has no 64-bit integers, and {use} needs the high bits of this one")
