import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import wgpuops as wo
from support import elementwise_cases as sweeps
from support import strategies
from support.calls import ALL_DTYPES, FLOATS, NUMBERS, Call, assert_result, f32, i32, sample
from support.running import check, check_drawn
from wgpuops.reference import max_error

SPECIALS = f32(np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 2, -2)
UNARY_WITH_OPTIONS = [(op, {}) for op in sweeps.UNARY] + sweeps.ACTIVATIONS_WITH_OPTIONS


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("op", "options"), UNARY_WITH_OPTIONS)
def test_unary_over_its_domain(op, options, dtype):
    check(sweeps.unary_sweep(op, dtype, **options))


@pytest.mark.parametrize(("op", "options"), UNARY_WITH_OPTIONS)
def test_unary_at_special_values(op, options):
    # The product of -inf and a gate of 0 is NaN or 0 depending on PyTorch's backend.
    gated = op in ("silu", "gelu", "hardswish")
    check(Call(op, SPECIALS[~np.isinf(SPECIALS)] if gated else SPECIALS, **options))


@pytest.mark.parametrize(
    ("op", "options"), [case for case in UNARY_WITH_OPTIONS if case[0] not in ("sin", "cos", "tan")]
)
def test_unary_at_extreme_values(op, options):
    extremes = f32(1e-30, 1e-10, 80, 87, 100, 1e4, 1e10, 1e20, 1e30, 1e37, 2**23 + 1, 2**22 + 0.5, 0.49999997)
    check(Call(op, np.concatenate([extremes, -extremes, f32(0)]), **options))


@pytest.mark.parametrize("op", ["sin", "cos"])
def test_angles_of_many_turns(op):
    check(Call(op, np.linspace(-10_000, 10_000, 501, dtype=np.float32)))


@pytest.mark.parametrize(
    "op", ["expm1", "log1p", "tanh", "sinh", "arcsin", "arctan", "arcsinh", "arctanh", "erf", "erfinv"]
)
def test_small_arguments_keep_their_digits(op):
    call = Call(op, (np.geomspace(1e-20, 0.5, 201) * (-1) ** np.arange(201)).astype(np.float32))
    assert max_error(check(call).numpy(), call.expected(), elementwise=True, small=0) < 1e-5


@pytest.mark.parametrize(("op", "stop"), [("exp", -60), ("sigmoid", -60), ("softplus", -60), ("erfc", 7)])
def test_tails_keep_their_digits(op, stop):
    call = Call(op, np.linspace(0, stop, 201, dtype=np.float32))
    assert max_error(check(call).numpy(), call.expected(), elementwise=True, small=0) < 1e-5


@pytest.mark.parametrize("op", [*sweeps.INTEGER_UNARY, "logical_not", "invert", "isnan", "relu", "floor"])
def test_unary_of_integers(op):
    check(sweeps.unary_sweep(op, np.int32))


def test_a_float_function_of_integers_is_float32():
    check(Call("sqrt", i32(0, 2, 16)), dtype=np.float32)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("op", sweeps.BINARY)
def test_binary_over_all_pairs(op, dtype):
    check(sweeps.binary_sweep(op, dtype))


@pytest.mark.parametrize("op", sweeps.BITWISE)
def test_bitwise(op):
    check(sweeps.binary_sweep(op, np.int32))


@pytest.mark.parametrize("op", sweeps.BINARY)
def test_binary_at_special_values(op):
    check(sweeps.all_pairs(op, SPECIALS, SPECIALS))


@pytest.mark.parametrize("op", ["mod", "floor_divide"])
def test_remainders_of_inexact_and_large_quotients(op):
    check(sweeps.all_pairs(op, f32(1, -1, 0.3, 6, 49, 1000.5, -123456.7, 1e9, 3e20), f32(0.1, -0.1, 0.2, 3, 7, -7, 49)))


@pytest.mark.parametrize("exponent", [2, 3, -1, 0, 0.5, -2.0, 1.7])
def test_power_by_a_python_number(exponent):
    check(Call("power", f32(-3, -1.5, 0, 0.25, 7), exponent))


@pytest.mark.parametrize("op", ["logical_and", "logical_or", "equal", "less", "maximum", "add", "multiply"])
def test_binary_of_booleans(op):
    check(sweeps.all_pairs(op, *[np.array([False, True])] * 2))


@settings(max_examples=2 * settings().max_examples)
@given(st.data())
def test_broadcasting_over_any_layout(data):
    check_drawn(data, strategies.broadcasts())


@given(st.data())
def test_per_channel_ops(data):
    check_drawn(data, strategies.per_channel_calls())


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.bool_])
@pytest.mark.parametrize("layout", ["dense", "transposed", "channels last", "backwards"])
@pytest.mark.parametrize("shape", [(3, 67, 131), (20, 36, 44)])
def test_large_arrays_in_mixed_layouts(shape, layout, dtype):
    check(Call("maximum", sample(shape, dtype), sample(shape, dtype, 1)), "dense", layout)


@pytest.mark.parametrize(("low", "high"), [(-1.0, 1.0), (None, 0.5), (0, None), (2.0, 1.0), (np.nan, 1.0)])
def test_clip(low, high):
    check(Call("clip", SPECIALS, low, high))


def test_where_ignores_the_value_not_chosen():
    check(Call("where", np.array([True, False]), f32(1, np.nan), f32(np.inf, 2)))
    check(Call("where", np.array([True, False]), f32(1, 2), -np.inf))


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        (np.float16, 2.5, np.float16),
        (np.float16, 2, np.float16),
        (np.int32, 2, np.int32),
        (np.int32, 2.5, np.float32),
        (np.bool_, 2, np.int64),
        (np.float16, f32(2), np.float32),
        (np.int32, f32(2), np.float32),
        (np.float32, np.array([True]), np.float32),
        (np.float64, np.array([2]), np.float32),
        (np.int64, np.array([2]), np.int64),
    ],
)
def test_mixed_dtypes(left, right, result):
    check(Call("multiply", np.array([0, 1, 3], left), right), dtype=result)


def test_a_python_float_is_compared_in_the_dtype_of_the_array():
    for dtype in FLOATS:
        assert (wo.array([0.1], dtype) == 0.1).item()


def test_equal_python_numbers_of_different_kinds_stay_different():
    x = wo.array(i32(3))
    assert [(x * factor).dtype for factor in (1, 1.0, True)] == [np.int32, np.float32, np.int32]
    assert [wo.divide(f32(1), zero).item() for zero in (0.0, -0.0)] == [np.inf, -np.inf]


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_operators_from_either_side(name):
    function, x, y = getattr(operator, name), f32(0.5, 2, 4), f32(2, 2, 1)
    for left, right in [(wo.array(x), wo.array(y)), (wo.array(x), y), (x, wo.array(y)), (2, wo.array(y))]:
        result = function(left, right)
        assert isinstance(result, wo.Array)
        assert_result(Call("add"), result.numpy(), function(np.asarray(left), np.asarray(right)))


def test_operators_on_masks_and_signs():
    x = wo.array(f32(-1, 2, 5))
    assert ((x > 0) & ~(x > 3) | (x == -1)).tolist() == [True, True, False]
    assert (abs(x).tolist(), (-x).tolist()) == ([1, 2, 5], [1, -2, -5])


@pytest.mark.parametrize("source", ALL_DTYPES)
@pytest.mark.parametrize("target", ALL_DTYPES)
def test_astype(source, target):
    is_float = np.dtype(source).kind == "f"
    # C leaves a float that is out of the integer's range undefined.
    x = f32(0, 0.5, 1.9, 2.5, 127, 100.7, 0 if target == np.uint8 else -3.9) if is_float else sample((39,), source)
    check(Call("astype", x.astype(source), target), dtype=target)


def test_every_float16_survives_a_round_trip():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    assert_array_equal(wo.astype(halves, np.float32).numpy(), halves)
    assert_array_equal(wo.astype(halves.astype(np.float32), np.float16).numpy(), halves)


def test_float16_rounds_to_nearest_even_and_overflows_to_infinity():
    x = f32(2049, 2051, 2049.01, 65519, 65520, -1e9, 2**-25, 1.5 * 2**-24)
    assert wo.astype(x, np.float16).tolist() == [2048, 2052, 2050, 65504, np.inf, -np.inf, 0, 2**-23]


def test_a_quotient_that_float32_can_hold_is_exact():
    quotients, divisors = np.mgrid[-200:200, 1:400].astype(np.float32)
    np.testing.assert_array_equal(wo.divide(quotients * divisors, divisors).numpy(), quotients)


def test_division_rounds_as_numpy_does_but_for_near_ties(rng):
    a, b = np.exp(rng.uniform(-40, 40, (2, 100_000))).astype(np.float32)
    quotients = wo.divide(a, -b).numpy()
    np.testing.assert_array_max_ulp(quotients, a / -b, 1)
    assert np.mean(quotients != a / -b) < 1e-4


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.bool_])
@pytest.mark.parametrize("shape", [(131, 259), (2, 67, 301), (1001, 17), (17, 1001), (5001, 15)])
def test_large_transposes_with_odd_sides(shape, dtype):
    x = sample(shape, dtype).swapaxes(-1, -2)
    assert_array_equal(wo.copy(wo.array(x)).numpy(), x)
    assert_array_equal(wo.reshape(wo.array(x), -1).numpy(), x.ravel())
