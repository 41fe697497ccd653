"""Conversions and operators, with each language's meaning.

WGSL computes in 32 bits. A `char`, `short`, `half` or `bfloat` is held in 32 bits too, and brought back into its
own range after each step that could leave it. 64-bit arithmetic is left for passes/widths.py.
"""

from wgpuops.translator import ir, types
from wgpuops.translator.lower import constants, doubles, vectors
from wgpuops.translator.lower.constants import COMPARISONS
from wgpuops.translator.lower.context import Context
from wgpuops.translator.types import BF16, BOOL, F16, F32, I32, U32, Enum, Matrix, Scalar, Type, Vector


def scalar_in(cx: Context, value: ir.Expression) -> Scalar:
    scalar = types.scalar_of(value.type)
    if scalar is None:
        raise cx.mismatch(f"expected a number or a vector, but this is a {value.type}")
    return scalar


def convert(cx: Context, value: ir.Expression, target: Type) -> ir.Expression:
    """To another type of the same shape, or from a scalar to every lane of a vector."""
    if value.type is target or value.type == (target := types.unpacked(target)):
        return value
    source, scalar = types.scalar_of(value.type), types.scalar_of(target)
    if source and scalar and isinstance(value.type, Scalar) and isinstance(target, Vector):
        if source is BOOL and cx.dialect.truths_are_integers:  # true fills a vector with all ones
            value = unary(cx, "-", value)
        return vectors.splat(cx, convert(cx, value, scalar), target.width)
    if source is None or scalar is None or types.with_scalar(value.type, scalar) != target:
        raise cx.mismatch(f"cannot convert {value.type} to {target}")
    is_made_whole = source is types.STRAY_DOUBLE and scalar.is_integer and constants.known(value) is None
    if is_made_whole and (exact := doubles.whole(cx, value)) is not None:
        return _saturated(cx, exact, scalar)
    if source.kind == "float" and scalar.is_integer and cx.dialect.saturates:
        return _saturated(cx, value, scalar)
    if (known := constants.known_lanes(value)) is not None:
        converted = vectors.constant(target, known)
        if isinstance(value, ir.Literal) and isinstance(converted, ir.Literal) and converted.value == value.value:
            converted.written = value.written
        return converted
    if scalar is types.STRAY_DOUBLE:
        doubles.note(cx)
    return vectors.piecewise(cx, target, lambda type_, each: _convert(cx, each, type_, source, scalar), value)


def _saturated(cx: Context, value: ir.Expression, target: Scalar) -> ir.Expression:
    """To an integer of at least 32 bits, with NaN as 0, and from there to a narrower one."""
    held = types.integer(max(target.bits, 32), signed=target.kind == "int")
    low, high = types.range_of(held)
    if (number := constants.known(value)) is not None:
        return constants.literal(target, min(max(number, low), high))
    if not (source := scalar_in(cx, value)).is_integer:
        return convert(cx, cx.call("truncated", value, given=[held]), target)
    least, most = types.range_of(source)
    value = cx.call("max", value, ir.Literal(source, low)) if least < low else value
    value = cx.call("min", value, ir.Literal(source, high)) if most > high else value
    return convert(cx, value, target)


def with_lanes(cx: Context, value: ir.Expression, scalar: Scalar) -> ir.Expression:
    return convert(cx, value, types.with_scalar(value.type, scalar))


def _convert(cx: Context, value: ir.Expression, type_: Type, source: Scalar, target: Scalar) -> ir.Expression:
    if target.kind == "bool" and source.kind != "bool":
        if isinstance(value, ir.Convert) and types.scalar_of(value.operands[0].type) is BOOL:
            return value.operands[0]
        return _mask_condition(value) or _apply(cx, "!=", type_, value, vectors.filled(value.type, 0))
    if source.bits == 64 and target.is_integer and target.bits <= 32 and isinstance(value, ir.Convert):
        inner = value.operands[0]
        if isinstance(inner.type, Scalar) and inner.type.kind != "float":
            return convert(cx, inner, type_)
    if source.kind == "float" and target.is_integer and target.bits < 32:
        value = ir.Convert(types.with_scalar(type_, I32), (value,))
    converted = ir.Convert(type_, (value,))
    if source.kind == "float":
        return normalise(cx, converted)
    low, high = types.range_of(source)
    least, most = types.range_of(target) if target.kind != "float" else (-256, 256)
    return converted if least <= low and high <= most else normalise(cx, converted)


def normalise(cx: Context, value: ir.Expression) -> ir.Expression:
    """Wraps or rounds a 32-bit result to its own narrower type. Not for wide vectors."""
    scalar = scalar_in(cx, value)
    if scalar.bits >= 32 or scalar.kind == "bool":
        return value
    if scalar.kind == "float":
        held = ir.Convert(types.with_scalar(value.type, F32), (value,))
        return ir.Convert(value.type, (cx.call(f"round_to_{scalar}", held),))
    if scalar.kind == "uint":
        return ir.Operator(value.type, (value, vectors.filled(value.type, (1 << scalar.bits) - 1)), "&")
    return ir.Call(value.type, (value, constants.unsigned(0), constants.unsigned(scalar.bits)), "extractBits")


def common_scalar(left: Scalar, right: Scalar) -> Scalar:
    """C's usual conversions, less the promotion of small integers."""
    if {left, right} == {F16, BF16}:
        return F32
    if types.STRAY_DOUBLE in (left, right):
        return types.STRAY_DOUBLE
    if left.bits == right.bits and {left, right} & {types.LONG_LONG, types.UNSIGNED_LONG_LONG}:
        return types.UNSIGNED_LONG_LONG if "uint" in (left.kind, right.kind) else types.LONG_LONG
    return max(left, right, key=lambda s: (s.kind == "float", s.kind != "bool", s.bits, s.kind == "uint"))


def promoted(cx: Context, type_: Type) -> Type:
    if isinstance(type_, Enum):
        return type_.promotions[-1] if type_.promotions else type_
    scalar = types.scalar_of(type_)
    if scalar is None or scalar.kind == "float" or scalar.bits >= 32:
        return type_
    promotes = scalar == BOOL or (isinstance(type_, Scalar) and cx.dialect.promotes)
    return types.with_scalar(type_, I32) if promotes else type_


def common_type(cx: Context, left: Type, right: Type) -> Type:
    """What two scalars or vectors are both converted to."""
    if left == right:
        return left
    if not isinstance(left, Scalar | Vector) or not isinstance(right, Scalar | Vector):
        raise cx.mismatch(f"cannot combine {left} with {right}")
    if isinstance(left, Scalar):
        left, right = right, left
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        return common_scalar(left, right)
    assert isinstance(left, Vector)
    if isinstance(right, Vector):
        if left.width != right.width:
            raise cx.mismatch(f"cannot combine {left} with {right}")
        return Vector(common_scalar(left.scalar, right.scalar), left.width)
    outranks = left.scalar == BOOL or (right.kind == "float" and left.scalar.kind != "float")
    return Vector(common_scalar(left.scalar, right), left.width) if outranks or cx.dialect.converts_vectors else left


def _is_scoped(type_: Type) -> bool:
    return isinstance(type_, Enum) and not type_.promotions


def binary(cx: Context, symbol: str, left: ir.Expression, right: ir.Expression) -> ir.Expression:
    if symbol in COMPARISONS and types.STRAY_DOUBLE in (left.type, right.type):
        left, right = doubles.compared(cx, symbol, left, right)
    is_double_sum = symbol in ("+", "-") and types.STRAY_DOUBLE in (left.type, right.type)
    if is_double_sum and (parts := doubles.shifted(cx, symbol, left, right)):
        whole = convert(cx, parts[0], types.STRAY_DOUBLE)
        if doubles.may_wrap(parts[0]):
            terms = tuple(convert(cx, each, whole.type) for each in (left, right))
            whole = doubles.unwrapped(whole, ir.Operator(whole.type, terms, symbol))
        return binary(cx, "+", whole, ir.Literal(types.STRAY_DOUBLE, parts[1])) if parts[1] else whole
    left_scalar, right_scalar = scalar_in(cx, left), scalar_in(cx, right)
    if isinstance(left.type, Matrix) or isinstance(right.type, Matrix):
        return _matrix_operator(cx, symbol, left, right)
    if symbol in ("<<", ">>"):
        return _shift(cx, symbol, convert(cx, left, promoted(cx, left.type)), right)
    if _is_scoped(left_scalar) or _is_scoped(right_scalar):
        if not cx.scope.in_library and (left_scalar is not right_scalar or symbol not in COMPARISONS):
            raise cx.mismatch(f"cannot apply '{symbol}' to {left.type} and {right.type}")
        type_: Type = types.integer(max(left_scalar.bits, 32), left_scalar.kind == "int" or left_scalar.bits < 32)
    elif left_scalar == right_scalar == BOOL and symbol in ("&", "|", "^", "==", "!="):
        type_, symbol = common_type(cx, left.type, right.type), "!=" if symbol == "^" else symbol
    else:
        type_ = common_type(cx, promoted(cx, left.type), promoted(cx, right.type))
    scalar = types.scalar_of(type_) or left_scalar
    if scalar.kind == "float" and symbol in ("%", "&", "|", "^"):
        raise cx.mismatch(f"'{symbol}' needs integers, not {type_}")
    if symbol in ("+", "-", "*", "/"):  # WGSL mixes vectors and scalars in these
        left, right = with_lanes(cx, left, scalar), with_lanes(cx, right, scalar)
    else:
        left, right = convert(cx, left, type_), convert(cx, right, type_)
    result = types.with_scalar(type_, BOOL) if symbol in COMPARISONS else type_
    return vectors.piecewise(cx, result, lambda each, x, y: _apply(cx, symbol, each, x, y), left, right)


def _apply(cx: Context, symbol: str, type_: Type, left: ir.Expression, right: ir.Expression) -> ir.Expression:
    scalar, width = scalar_in(cx, left), types.width_of(type_)
    left_lanes, right_lanes = constants.known_lanes(left), constants.known_lanes(right)
    if (
        symbol == "%"
        and scalar.kind == "int"
        and (scalar.bits < 64 or cx.dialect.has_floored_remainder)
        and not (left_lanes and right_lanes and min(left_lanes + right_lanes) >= 0)
    ):
        if cx.dialect.has_floored_remainder:
            return cx.call("modulo", left, right)
        if not (left_lanes and right_lanes):
            held = (with_lanes(cx, each, I32) for each in (left, right))
            return convert(cx, cx.call("signed_remainder", *held), type_)
    if left_lanes and right_lanes:
        pairs = zip(left_lanes * (width // len(left_lanes)), right_lanes * (width // len(right_lanes)), strict=True)
        folded = [constants.fold(symbol, scalar, x, y) for x, y in pairs]
        if None not in folded:
            value = vectors.constant(type_, [each for each in folded if each is not None])
            is_number = isinstance(value, ir.Literal) and scalar.is_integer and symbol not in COMPARISONS
            return (
                constants.spelled(value, symbol, left, right) if isinstance(value, ir.Literal) and is_number else value
            )
    doubles.check_constant(cx, left)
    doubles.check_constant(cx, right)
    if scalar.kind == "float" and symbol in COMPARISONS:
        if left == right and symbol not in "<>":
            is_nan = cx.call("is_nan", left)  # a driver would fold the comparison away
            return is_nan if symbol == "!=" else negation(cx, is_nan)
        if symbol == "!=":  # WGSL's own may be false for a NaN
            return ir.Operator(type_, (ir.Operator(type_, (left, right), "=="),), "!")
    if (scalar.is_integer and symbol in ("/", "%") and not (right_lanes and all(right_lanes))) or (
        constants.is_static(left)
        and ((symbol, scalar.kind) in (("-", "uint"), ("/", "float")) or (symbol == "*" and scalar.bits == 64))
    ):
        right = vectors.pin(cx, right)
    if scalar.is_integer and (right.type, symbol, constants.known(right)) in ((type_, "+", 0), (type_, "*", 1)):
        return left
    if symbol in "/%" and scalar.kind == "uint" and not right_lanes and _extends_sign(left):
        # NVIDIA's driver takes a char or short that became a large unsigned number for a small one when it divides.
        left = ir.Operator(left.type, (left, convert(cx, cx.grid_parameter("runtime_zero"), left.type)), "^")
    result = ir.Operator(type_, (left, right), symbol)
    stays_in_range = symbol in ("&", "|", "^", "%") or (symbol == "/" and scalar.kind == "uint")
    return result if stays_in_range else normalise(cx, result)


def _extends_sign(value: ir.Expression) -> bool:
    return any(
        types.scalar_of(each.type) in (types.I8, types.SIGNED_CHAR, types.I16) for each in ir.subexpressions([value])
    )


def _is_below(count: ir.Expression, limit: int) -> bool:
    """Whether its own form shows that."""
    while isinstance(count, ir.Convert) and count.operands[0].type in (I32, U32):
        count = count.operands[0]
    symbol = count.symbol if isinstance(count, ir.Operator) and len(count.operands) == 2 else ""
    bound = constants.known(count.operands[1] if isinstance(count, ir.Operator) and symbol in ("&", "%") else count)
    return bound is not None and 0 <= bound < limit + (symbol == "%")


def _shift(cx: Context, symbol: str, left: ir.Expression, right: ir.Expression) -> ir.Expression:
    scalar = scalar_in(cx, left)
    if not scalar.is_integer or scalar_in(cx, right).kind == "float":
        raise cx.mismatch(f"'{symbol}' needs integers, not {left.type} and {right.type}")
    if not cx.scope.in_library and (_is_scoped(left.type) or _is_scoped(right.type)):
        raise cx.mismatch(f"cannot apply '{symbol}' to {left.type} and {right.type}")
    left = vectors.splat(cx, left, types.width_of(right.type))
    right = convert(cx, right, types.with_scalar(left.type, U32))
    if cx.dialect.saturates and scalar.bits == 32 and not _is_below(right, 32):
        return cx.call("shift_left" if symbol == "<<" else "shift_right", left, right)
    if (counts := constants.known_lanes(right)) is not None:
        counts = [int(count) % scalar.bits for count in counts]
        if (values := constants.known_lanes(left)) is not None:
            return vectors.constant(
                left.type, [constants.fold(symbol, scalar, *p) or 0 for p in zip(values, counts, strict=True)]
            )
        right = right if counts == [constants.known(right)] else vectors.constant(right.type, counts)
    elif scalar.bits <= 32:
        # WGSL wraps a 32-bit count too, but naga leaves that to the driver.
        right = binary(cx, "&", right, constants.unsigned(scalar.bits - 1))

    def apply(type_: Type, value: ir.Expression, count: ir.Expression) -> ir.Expression:
        result = ir.Operator(type_, (value, vectors.pin(cx, count) if counts is None else count), symbol)
        return normalise(cx, result) if symbol == "<<" else result

    return vectors.piecewise(cx, left.type, apply, left, right)


def _matrix_operator(cx: Context, symbol: str, left: ir.Expression, right: ir.Expression) -> ir.Expression:
    shaped = [scalar_in(cx, each) for each in (left, right) if not isinstance(each.type, Scalar)]
    scalar = common_scalar(shaped[0], shaped[-1])
    left, right = with_lanes(cx, left, scalar), with_lanes(cx, right, scalar)
    x, y = left.type, right.type
    result: Type | None = None
    if isinstance(x, Scalar) or isinstance(y, Scalar) or (symbol != "*" and x == y):
        result = x if isinstance(x, Matrix) else y
        if symbol == "/" or (symbol in ("+", "-") and x != y):
            return vectors.piecewise(cx, result, lambda _, *pair: binary(cx, symbol, *pair), left, right)
    elif symbol == "*" and isinstance(x, Matrix) and isinstance(y, Matrix) and x.columns == y.rows:
        result = Matrix(scalar, y.columns, x.rows)
    elif symbol == "*" and isinstance(x, Matrix) and y == Vector(scalar, x.columns):
        result = Vector(scalar, x.rows)
    elif symbol == "*" and isinstance(y, Matrix) and x == Vector(scalar, y.rows):
        result = Vector(scalar, y.columns)
    if result is None or symbol not in ("+", "-", "*"):
        raise cx.mismatch(f"cannot apply '{symbol}' to {x} and {y}")
    return convert(cx, ir.Operator(types.with_scalar(result, F32), (left, right), symbol), result)


def unary(cx: Context, symbol: str, value: ir.Expression) -> ir.Expression:
    """`+`, `-` or `~`."""
    value = convert(cx, value, promoted(cx, value.type))
    scalar = scalar_in(cx, value)
    if (symbol == "~" and not scalar.is_integer) or _is_scoped(scalar):
        raise cx.mismatch(f"'~' needs an integer, not {value.type}")
    if symbol == "+":
        return value
    if isinstance(value, ir.Literal) and isinstance(value.written, ir.Named) and symbol == "-" and value.value > 0:
        negated = constants.literal(scalar, -value.value)
        negated.written = ir.Operator(scalar, (value,), "-") if scalar in (I32, F32) else None
        return negated
    if (known := constants.known_lanes(value)) is not None:
        return vectors.constant(value.type, [-each if symbol == "-" else ~int(each) for each in known])
    if symbol == "-" and scalar.kind == "uint":
        return binary(cx, "-", constants.literal(scalar, 0), value)

    def apply(type_: Type, each: ir.Expression) -> ir.Expression:
        result = ir.Operator(type_, (each,), symbol)
        return normalise(cx, result) if scalar.is_integer else result

    return vectors.piecewise(cx, value.type, apply, value)


def negation(cx: Context, condition: ir.Expression) -> ir.Expression:
    if (known := constants.known_lanes(condition)) is not None:
        return vectors.constant(condition.type, [not each for each in known])
    return vectors.piecewise(cx, condition.type, lambda _, each: ir.opposite(each), condition)


def mask(cx: Context, condition: ir.Expression, bits: int) -> ir.Expression:
    """OpenCL's form of a vector of truths: all ones for true."""
    if not isinstance(condition.type, Vector):
        return condition
    type_ = Vector(types.integer(bits, signed=True), condition.type.width)
    return vectors.select(cx, condition, vectors.filled(type_, -1), vectors.filled(type_, 0))


def _mask_condition(value: ir.Expression) -> ir.Expression | None:
    """The truths that `mask` made this value from."""
    if isinstance(value, ir.Call) and value.function == "select" and isinstance(value.operands[2].type, Vector):
        low, high = (set(constants.known_lanes(each) or ()) for each in value.operands[:2])
        return value.operands[2] if (low, high) == ({0}, {-1}) else None
    return None


def chooses(cx: Context, value: ir.Expression) -> ir.Expression:
    """The condition of `?:` or `select`. For a vector of integers that is each lane's top bit."""
    scalar = scalar_in(cx, value)
    if not isinstance(value.type, Vector) or not scalar.is_integer:
        return with_lanes(cx, value, BOOL)
    signed = types.integer(scalar.bits, signed=True)
    return vectors.piecewise(
        cx,
        Vector(BOOL, value.type.width),
        lambda _, each: _mask_condition(each) or binary(cx, "<", with_lanes(cx, each, signed), constants.integer(0)),
        value,
    )
