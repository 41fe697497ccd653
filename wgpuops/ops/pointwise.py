"""Every elementwise function: its WGSL for floats, integers and booleans. Its definition has its name in reference/."""

from wgpuops.ops.arguments import expect_shape, float_dtype, one_of, real
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, apply, operand, optional
from wgpuops.ops.dtypes import BOOL, promote
from wgpuops.ops.expression import Expr, Scalar, Term, plus, times
from wgpuops.ops.lowering.elementwise import elementwise_op
from wgpuops.ops.node import Op
from wgpuops.ops.pointwise_rules import (
    Integers,
    Rule,
    activation,
    binary,
    comparison,
    mixed_operands,
    result_view,
    spread,
    unary,
)
from wgpuops.ops.view import Shape, View

__all__ = [
    "abs",
    "add",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "ceil",
    "clip",
    "copysign",
    "cos",
    "cosh",
    "divide",
    "equal",
    "erf",
    "erfc",
    "erfinv",
    "exp",
    "expm1",
    "floor",
    "floor_divide",
    "gelu",
    "greater",
    "greater_equal",
    "hardsigmoid",
    "hardswish",
    "hypot",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "leaky_relu",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "power",
    "prelu",
    "reciprocal",
    "relu",
    "relu6",
    "right_shift",
    "round",
    "rsqrt",
    "scale",
    "sigmoid",
    "sign",
    "signbit",
    "silu",
    "sin",
    "sinh",
    "softplus",
    "sqrt",
    "square",
    "squared_difference",
    "subtract",
    "tan",
    "tanh",
    "trunc",
    "where",
]  # fmt: skip

_MINIMUM = ("min_or_nan({0}, {1})", Integers("min({0}, {1})", "{long}_min({0}, {1})"), "{0} & {1}")
_MAXIMUM = ("max_or_nan({0}, {1})", Integers("max({0}, {1})", "{long}_max({0}, {1})"), "{0} | {1}")
_SQUARED_DIFFERENCE = "({0} - {1}) * ({0} - {1})"
_LEAKY = "select({0} * {1}, {0}, {0} > 0.0)"


def _any_width(formula: str) -> Integers:
    return Integers(formula, formula)


add = binary("add", "x + y.", "{0} + {1}", Integers("{0} + {1}", "long_add({0}, {1})"), "{0} | {1}")
subtract = binary("subtract", "x - y.", "{0} - {1}", Integers("{0} - {1}", "long_subtract({0}, {1})"))
multiply = binary("multiply", "x * y.", "{0} * {1}", Integers("{0} * {1}", "long_multiply({0}, {1})"), "{0} & {1}")
divide = binary("divide", "x / y. Integers give float32.", "refined_quotient({0}, {1})", halves="{0} / {1}")
floor_divide = binary(
    "floor_divide",
    "x / y, rounded down.",
    "float_floor_divide({0}, {1})",
    Integers("integer_floor_divide({0}, {1})", "{long}_floor_division({0}, {1}).xy"),
    halves="half_floor_divide({0}, {1})",
)
mod = binary(
    "mod",
    "The remainder of x / y, with the sign of y.",
    "float_modulo({0}, {1})",
    Integers("integer_modulo({0}, {1})", "{long}_floor_division({0}, {1}).zw"),
    halves="half_modulo({0}, {1})",
)
power = binary(
    "power",
    "x ** y. Integer results are truncated.",
    "float_power({0}, {1})",
    Integers("integer_power({0}, {1})", "{long}_power({0}, {1})"),
    halves="half_power({0}, {1})",
)
minimum = binary("minimum", "The lesser of x and y, or NaN if either is.", *_MINIMUM)
maximum = binary("maximum", "The greater of x and y, or NaN if either is.", *_MAXIMUM)
arctan2 = binary("arctan2", "The arctangent of the first argument over the second, in [-pi, pi].", "angle_of({0}, {1})")
hypot = binary("hypot", "sqrt(x * x + y * y), without its overflow.", "hypotenuse({0}, {1})")
logaddexp = binary("logaddexp", "log(exp(x) + exp(y)), without its overflow.", "logarithm_of_sum({0}, {1})")
copysign = binary("copysign", "x with the sign of y.", "times_sign_of(from_bits(magnitude_bits({0})), {1})")
nextafter = binary("nextafter", "The float next to x toward y.", "next_float({0}, {1})", halves="next_half({0}, {1})")
squared_difference = binary(
    "squared_difference",
    "(x - y) ** 2.",
    _SQUARED_DIFFERENCE,
    Integers(_SQUARED_DIFFERENCE, "long_multiply(long_subtract({0}, {1}), long_subtract({0}, {1}))"),
)

equal = comparison("equal", "x == y.", "is_equal({0}, {1})", "==", "all({0} == {1})")
not_equal = comparison("not_equal", "x != y.", "!is_equal({0}, {1})", "!=", "any({0} != {1})")
less = comparison("less", "x < y.", "is_less({0}, {1})", "<", "{long}_less({0}, {1})")
less_equal = comparison("less_equal", "x <= y.", "is_at_most({0}, {1})", "<=", "!{long}_less({1}, {0})")
greater = comparison("greater", "x > y.", "is_less({1}, {0})", ">", "{long}_less({1}, {0})")
greater_equal = comparison("greater_equal", "x >= y.", "is_at_most({1}, {0})", ">=", "!{long}_less({0}, {1})")
isnan = unary("isnan", "Whether x is NaN.", "is_nan({0})", _any_width("false"), gives=BOOL)
isinf = unary("isinf", "Whether x is infinite.", "magnitude_bits({0}) == 0x7f800000u", _any_width("false"), gives=BOOL)
isfinite = unary("isfinite", "Whether x is neither infinite nor NaN.", "is_finite({0})", _any_width("true"), gives=BOOL)
signbit = unary("signbit", "Whether x's sign is negative, as that of -0.0 is.", "has_sign({0})", gives=BOOL)

logical_and = binary(
    "logical_and",
    "Whether both are nonzero.",
    "is_nonzero({0}) & is_nonzero({1})",
    Integers("({0} != 0) & ({1} != 0)", "!(long_is_zero({0}) | long_is_zero({1}))"),
    gives=BOOL,
)
logical_or = binary(
    "logical_or",
    "Whether either is nonzero.",
    "is_nonzero({0}) | is_nonzero({1})",
    Integers("({0} | {1}) != 0", "!long_is_zero({0} | {1})"),
    gives=BOOL,
)
logical_xor = binary(
    "logical_xor",
    "Whether just one is nonzero.",
    "is_nonzero({0}) != is_nonzero({1})",
    Integers("({0} != 0) != ({1} != 0)", "long_is_zero({0}) != long_is_zero({1})"),
    gives=BOOL,
)
logical_not = unary(
    "logical_not", "Whether x is zero.", "!is_nonzero({0})", Integers("{0} == 0", "long_is_zero({0})"), gives=BOOL
)
bitwise_and = binary("bitwise_and", "x & y.", None, _any_width("{0} & {1}"), "{0} & {1}")
bitwise_or = binary("bitwise_or", "x | y.", None, _any_width("{0} | {1}"), "{0} | {1}")
bitwise_xor = binary("bitwise_xor", "x ^ y.", None, _any_width("{0} ^ {1}"), "{0} != {1}")
invert = unary("invert", "~x.", None, _any_width("~{0}"), "!{0}")
left_shift = binary(
    "left_shift",
    "x << y. A negative y, or one of x's width or more, shifts every bit out.",
    None,
    Integers(
        "select({0} << (u32({1}) & 31u), 0, u32({1}) > 31u)",
        "long_shift_left(long_shift_left({0}, long_shifts({1}).x), long_shifts({1}).y)",
    ),
)
right_shift = binary(
    "right_shift",
    "x >> y, which keeps the sign. A negative y, or one of x's width or more, shifts every bit out.",
    None,
    Integers(
        "{0} >> min(u32({1}), 31u)",
        "{long}_shift_right({long}_shift_right({0}, long_shifts({1}).x), long_shifts({1}).y)",
    ),
)

abs = unary(
    "abs",
    "The absolute value.",
    "abs({0})",
    Integers("abs({0})", "select({0}, long_negate({0}), {long}_less({0}, vec2(0u)))"),
    "{0}",
)
negative = unary("negative", "-x.", "-{0}", Integers("-{0}", "long_negate({0})"))
positive = unary("positive", "+x: a copy.", "{0}", _any_width("{0}"), "{0}")
sign = unary(
    "sign",
    "-1, 0 or 1; NaN stays NaN.",
    "sign_of({0})",
    Integers("clamp({0}, -1, 1)", "select(vec2(u32(!long_is_zero({0})), 0u), vec2(~0u), {long}_less({0}, vec2(0u)))"),
)
square = unary("square", "x * x.", "{0} * {0}", Integers("{0} * {0}", "long_multiply({0}, {0})"))
sqrt = unary("sqrt", "The square root.", "square_root({0})")
reciprocal = unary("reciprocal", "1 / x. Integers give float32.", "1.0 / {0}")
ceil = unary("ceil", "Round up.", "round_up({0})", _any_width("{0}"), "{0}")
floor = unary("floor", "Round down.", "round_down({0})", _any_width("{0}"), "{0}")
trunc = unary("trunc", "Round toward zero.", "trunc({0})", _any_width("{0}"), "{0}")
round = unary("round", "Round to the nearest whole number, halves to even.", "round({0})", _any_width("{0}"))

exp = unary("exp", "e ** x.", "exponential({0})")
expm1 = unary(
    "expm1", "exp(x) - 1, accurate near zero.", "exponential_minus_one({0})", halves="half_exponential_minus_one({0})"
)
log = unary("log", "The natural logarithm.", "logarithm({0})")
log2 = unary("log2", "The logarithm to base 2.", "binary_logarithm({0})")
log10 = unary("log10", "The logarithm to base 10.", "decimal_logarithm({0})")
log1p = unary(
    "log1p", "log(1 + x), accurate near zero.", "logarithm_of_one_plus({0})", halves="half_logarithm_of_one_plus({0})"
)
sin = unary("sin", "The sine of x radians.", "cosine_and_sine({0}).y", halves="half_sine({0})")
cos = unary("cos", "The cosine of x radians.", "cosine_and_sine({0}).x", halves="half_cosine({0})")
tan = unary("tan", "The tangent of x radians.", "tangent({0})", halves="half_tangent({0})")
arcsin = unary("arcsin", "The inverse sine.", "angle_of({0}, other_leg({0}))", halves="half_arc_sine({0})")
arccos = unary("arccos", "The inverse cosine.", "angle_of(other_leg({0}), {0})", halves="half_arc_cosine({0})")
arctan = unary("arctan", "The inverse tangent.", "angle_of({0}, 1.0)")
sinh = unary("sinh", "The hyperbolic sine.", "hyperbolic_sine({0})", halves="half_hyperbolic_sine({0})")
cosh = unary("cosh", "The hyperbolic cosine.", "hyperbolic_cosine({0})")
tanh = unary("tanh", "The hyperbolic tangent.", "hyperbolic_tangent({0})")
arcsinh = unary("arcsinh", "The inverse hyperbolic sine.", "area_sine({0})", halves="half_area_sine({0})")
arccosh = unary("arccosh", "The inverse hyperbolic cosine.", "area_cosine({0})", halves="half_area_cosine({0})")
arctanh = unary("arctanh", "The inverse hyperbolic tangent.", "area_tangent({0})", halves="half_area_tangent({0})")

rsqrt = activation("rsqrt", "1 / sqrt(x).", "inverse_square_root({0})")
erf = activation("erf", "The error function.", "error_function({0})")
erfc = activation("erfc", "1 - erf(x), accurate for large x.", "error_complement({0})")
erfinv = activation(
    "erfinv", "The inverse of erf.", "inverse_error_function({0})", halves="half_inverse_error_function({0})"
)
relu = activation(
    "relu",
    "max(x, 0); NaN stays NaN.",
    "select({0}, 0.0, is_negative({0}))",
    Integers("max({0}, 0)", "{long}_max({0}, vec2(0u))"),
)
relu6 = activation(
    "relu6",
    "x, limited to [0, 6].",
    "keep_nan({0}, clamp({0}, 0.0, 6.0))",
    Integers("clamp({0}, 0, 6)", "{long}_min({long}_max({0}, vec2(0u)), vec2(6u, 0u))"),
)
sigmoid = activation("sigmoid", "1 / (1 + exp(-x)).", "logistic({0})")
silu = activation("silu", "x * sigmoid(x).", "{0} * logistic({0})")
hardsigmoid = activation("hardsigmoid", "relu6(x + 3) / 6.", "hard_logistic({0})")
hardswish = activation("hardswish", "x * hardsigmoid(x).", "{0} * hard_logistic({0})")


def _with_settings(name: str, floats: str, halves: str | None = None) -> Op:
    """A float op of one array, whose attributes follow it in the formula as float32."""
    rule = Rule(name, floats, halves=halves)

    def expression(shape: Shape, input: View, **settings: float) -> Term:
        dtype, formula = rule.choose(input.dtype)
        return Expr(formula, (spread(input, shape, dtype), *map(Scalar.of, settings.values())), dtype)

    return elementwise_op(name, lambda input, **_: rule.check(input), expression)


LEAKY_RELU = _with_settings("leaky_relu", _LEAKY)
SOFTPLUS = _with_settings("softplus", "soft_plus({0}, {1}, {2})", "half_soft_plus({0}, {1}, {2})")
_GELU_FORMS = {"none": Rule("gelu", "gelu_by_erf({0})"), "tanh": Rule("gelu", "gelu_by_tanh({0})")}
GELU = elementwise_op(
    "gelu",
    lambda input, approximate: _GELU_FORMS[approximate].check(input),
    lambda shape, input, approximate: _GELU_FORMS[approximate].expression(shape, input),
)


def leaky_relu(input: ArrayLike, negative_slope: float = 0.01) -> Array:
    """x where it is positive, and x * negative_slope elsewhere."""
    slope = real("leaky_relu", "negative_slope", negative_slope)
    return apply(LEAKY_RELU, operand("leaky_relu", input), negative_slope=slope)


def softplus(input: ArrayLike, beta: float = 1.0, threshold: float = 20.0) -> Array:
    """log(1 + exp(beta * x)) / beta, or x once beta * x passes the threshold."""
    beta, threshold = real("softplus", "beta", beta), real("softplus", "threshold", threshold)
    return apply(SOFTPLUS, operand("softplus", input), beta=beta, threshold=threshold)


def gelu(input: ArrayLike, approximate: str = "none") -> Array:
    """x times the normal distribution's probability below x; `approximate="tanh"` gives the tanh form."""
    return apply(GELU, operand("gelu", input), approximate=one_of("gelu", "approximate", approximate, ("none", "tanh")))


def _check_where(condition: View | Scalar, x: View | Scalar, y: View | Scalar) -> View:
    return result_view("where", promote("where", x.dtype, y.dtype), x, y, condition)


def _where(shape: Shape, condition: View | Scalar, x: View | Scalar, y: View | Scalar) -> Term:
    dtype = promote("where", x.dtype, y.dtype)
    arguments = (spread(y, shape, dtype), spread(x, shape, dtype), spread(condition, shape, BOOL))
    return Expr("select({0}, {1}, {2})", arguments, dtype)


WHERE = elementwise_op("where", _check_where, _where)


def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike) -> Array:
    """x where the condition is nonzero, and y elsewhere."""
    return apply(WHERE, *mixed_operands("where", (condition,)), *mixed_operands("where", (x, y)))


def _check_clip(*inputs: View | Scalar | None) -> View:
    return result_view("clip", promote("clip", *(each.dtype for each in inputs if each is not None)), *inputs)


def _clip(shape: Shape, x: View | Scalar, low: View | Scalar | None, high: View | Scalar | None) -> Term:
    dtype = _check_clip(x, low, high).dtype
    term = spread(x, shape, dtype)
    for bound, formulas in ((low, _MAXIMUM), (high, _MINIMUM)):
        if bound is not None:
            term = Rule("clip", *formulas).term(term, spread(bound, shape, dtype))
    return term


CLIP = elementwise_op("clip", _check_clip, _clip)


def clip(x: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """Limit x to [min, max]. Either bound may be a number, an array or None."""
    given = iter(mixed_operands("clip", [x, *(bound for bound in (min, max) if bound is not None)]))
    return apply(CLIP, next(given), *[None if bound is None else next(given) for bound in (min, max)])


def _per_channel(values: View, shape: Shape) -> View:
    """One value, or one for each position on axis 1, spread over `shape`."""
    flat = values.reshape((values.size, *[1] * (len(shape) - 2)) if len(shape) > 1 else ())
    assert flat is not None
    return flat.broadcast_to(shape)


def _check_prelu(input: View, weight: View) -> View:
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.shape not in ((), (1,), (channels,)):
        raise ValueError(
            f"prelu: weight must hold one slope, or one for each of the {channels} channels of shape {input.shape}; "
            f"got shape {weight.shape}"
        )
    return result_view("prelu", float_dtype("prelu", input, weight), input)


def _prelu(shape: Shape, input: View, weight: View) -> Term:
    return Expr(_LEAKY, (input.broadcast_to(shape), _per_channel(weight, shape)), float_dtype("prelu", input, weight))


PRELU = elementwise_op("prelu", _check_prelu, _prelu)


def prelu(input: ArrayLike, weight: ArrayLike) -> Array:
    """leaky_relu with one slope for each channel (axis 1), or one for all."""
    return apply(PRELU, operand("prelu", input), operand("prelu", weight))


def _check_scale(x: View, scale: View, bias: View | None) -> View:
    if x.ndim < 2:
        raise ValueError(f"scale: x must have shape (N, C, ...), got {x.shape}")
    expect_shape("scale", "scale", scale, x.shape[1:2])
    expect_shape("scale", "bias", bias, x.shape[1:2])
    return result_view("scale", float_dtype("scale", x, scale, bias), x)


def _scale(shape: Shape, x: View, scale: View, bias: View | None) -> Term:
    source = Expr("{0}", (x.broadcast_to(shape),), float_dtype("scale", x, scale, bias))
    return plus(times(source, _per_channel(scale, shape)), None if bias is None else _per_channel(bias, shape))


SCALE = elementwise_op("scale", _check_scale, _scale)


def scale(x: ArrayLike, scale: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """x * scale + bias, with one scale and one bias for each channel (axis 1)."""
    return apply(SCALE, operand("scale", x), operand("scale", scale), optional("scale", bias))
