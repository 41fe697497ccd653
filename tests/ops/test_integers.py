"""Every integer dtype against NumPy itself: values and result dtypes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import wgpuops as wo
from support import strategies
from support.calls import INTEGERS, Call, sample
from support.elementwise_cases import BITWISE, COMPARISONS
from support.running import check, layouts, place

BINARY = ["add", "subtract", "multiply", "floor_divide", "mod", "minimum", "maximum", *BITWISE, *COMPARISONS]
BINARY += ["logical_and", "logical_or"]
UNARY = ["abs", "negative", "square", "sign", "invert", "logical_not", "isnan", "floor", "round"]
WIDE = [np.int64, np.uint64]
integers = st.sampled_from(INTEGERS)


def edges(dtype):
    """Values at the ends of each word and half-word, and random ones of every length."""
    near = [sign * (2**bits + step) for bits in (0, 7, 16, 31, 32, 63) for step in (-1, 0, 1) for sign in (1, -1)]
    lengths = sample((12,), np.uint64) >> np.arange(0, 60, 5, dtype=np.uint64)
    return np.unique(np.array([each % 2**64 for each in (*near, *lengths.tolist())], np.uint64).astype(dtype))


def same(ours, numpys):
    assert_array_equal(ours.numpy(), np.asarray(numpys), strict=True)


@pytest.mark.parametrize("dtype", [*WIDE, np.uint32, np.int8, np.uint16])
def test_arithmetic_wraps_and_divides_as_numpy_does(dtype):
    a, b = (grid.ravel() for grid in np.meshgrid(edges(dtype), edges(dtype)))
    with np.errstate(all="ignore"):
        for op in BINARY:
            same(getattr(wo, op)(a, b), getattr(np, op)(a, b))
        for op in UNARY:
            same(getattr(wo, op)(a), getattr(np, op)(a))
        same(wo.power(a, np.maximum(b, 0)), np.power(a, np.maximum(b, 0)))
        same(wo.clip(a, 3, b), np.clip(a, 3, b))
    for op in ("relu", "relu6"):
        check(Call(op, a))
    check(Call("squared_difference", a, b))
    check(Call("power", a, b))


@pytest.mark.parametrize("source", [*WIDE, np.uint32, np.int16, np.bool_])
def test_casts_from_integers_wrap_or_round_once(source):
    ties = np.array([2**40 + 2**16, 2**40 + 2**16 + 1, 2**40 + 3 * 2**16, 2**63 - 2**38, 2**24 + 1], np.uint64)
    x = np.concatenate([edges(source), ties.astype(source)])
    for target in (*WIDE, np.uint32, np.int32, np.uint8, np.float32, np.float16, np.bool_):
        with np.errstate(over="ignore"):
            same(wo.astype(x, target), x.astype(target))


def test_floats_truncate_and_those_out_of_range_give_what_x86_gives():
    x = np.float32([0, -0.9, 1.9, -7.9, 3e9, -5e9, 2.0**62, -(2.0**63)])
    same(wo.astype(x, np.int64), x.astype(np.int64))
    assert wo.astype(np.float32([2.0**63, 1.5e19, 3.5]), np.uint64).tolist() == [2**63, int(np.float32(1.5e19)), 3]
    assert wo.astype(np.float32([3e9, 4e9]), np.uint32).tolist() == [3_000_000_000, 4_000_000_000]
    beyond = np.float32([np.nan, np.inf, -np.inf, 1e19])
    for dtype in (np.int32, np.int64):
        assert wo.astype(beyond, dtype).tolist() == [np.iinfo(dtype).min] * 4


@given(integers, st.sampled_from([*INTEGERS, np.bool_, np.float16, np.float32]))
def test_mixed_dtypes_promote_as_in_numpy(left, right):
    a, b = (sample((7,), np.int8, seed).astype(dtype) for seed, dtype in enumerate((left, right)))
    wanted = np.result_type(a, b)
    if wanted.kind == "f" and b.dtype.kind != "f":
        with pytest.raises(TypeError, match="no integer dtype holds both"):
            wo.maximum(a, b)
    else:
        same(wo.maximum(a, b), np.maximum(a, b).astype(np.float32 if wanted == np.float64 else wanted))


def test_python_integers_are_exact_and_must_fit():
    x = np.array([1, -1])
    same(wo.array(x) * (2**62 + 1), x * (2**62 + 1))
    same(wo.full(2, 2**63 - 1), np.full(2, 2**63 - 1))
    same(wo.where(x > 0, 1, 0), np.where(x > 0, 1, 0))
    pixels = np.uint8([0, 255])
    same(wo.array(pixels) < 300, pixels < 300)
    same(wo.array(pixels) == -1, pixels == -1)
    with pytest.raises(ValueError, match=r"^add: the integer 300 does not fit in uint8"):
        wo.add(pixels, 300)
    with pytest.raises(ValueError, match=r"^array: the integer .* does not fit in 64 bits"):
        wo.array(2**64)


@pytest.mark.parametrize("op", ["sum", "prod", "min", "max", "argmax", "cumsum"])
@given(st.data())
def test_reductions_and_scans(op, data):
    shape, dtype = data.draw(strategies.shapes(1, 3)), data.draw(st.sampled_from([*WIDE, *INTEGERS, np.bool_]))
    x, axis = sample(shape, dtype), data.draw(strategies.axes(len(shape)) | st.none())
    x = x | dtype(1) if op == "prod" else x
    same(getattr(wo, op)(place(x, data.draw(layouts)), axis=axis), getattr(np, op)(x, axis=axis))


def test_long_sums_carry_between_words():
    photo = np.full((1500, 2000, 3), 250, np.uint8)
    same(wo.sum(photo), photo.sum())
    steps = np.full(100_000, 2**31 - 1, np.int32)
    same(wo.cumsum(steps), steps.cumsum())


def test_the_first_of_equal_large_values_is_the_argmax():
    x = np.array([[2**40, 2**40 + 1, 5, 2**40 + 1], [-(2**63)] * 4])
    same(wo.argmax(x, axis=1), x.argmax(axis=1))


@pytest.mark.parametrize(("left", "right"), [(np.int64,) * 2, (np.int32, np.int64), (np.uint8,) * 2, (np.uint32,) * 2])
def test_matmul(left, right):
    a, b = sample((2, 9, 33), left), sample((33, 12), right)
    same(wo.matmul(a, b), a @ b)


@pytest.mark.parametrize("dtype", [*WIDE, np.uint32, np.int8])
def test_ops_that_move_elements_keep_every_bit(dtype):
    x = sample((2, 4, 5, 8), dtype)
    check(Call("concatenate", [x, x[:, :2]], axis=1))
    check(Call("take", x, np.array([3, -1, 0, 2]), axis=3))
    check(Call("take", x, np.uint8([3, 1]), axis=1))
    check(Call("pad", x, (0, 0, 1, 2), value=int(np.iinfo(dtype).max)))
    check(Call("pad", x, (1, 3), mode="reflect"))
    check(Call("pack", x, "NC4HW4"))
    check(Call("interpolate", x, scale_factor=2))
    check(Call("max_pool2d", x, 3, 2, 1, ceil_mode=True))
    check(Call("copy", sample((131, 259), dtype)), "transposed")


def test_a_float_kernel_stores_through_int64_arithmetic():
    a, ids = sample((40, 40)), sample((40, 40), np.int64)
    whole = np.round(a * 4)
    same(wo.compile(lambda a, ids: (a @ a).astype(np.int64) * ids)(whole, ids), (whole @ whole).astype(np.int64) * ids)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integers_and_floats_compare_without_rounding_to_float32(dtype):
    limits = np.iinfo(dtype)
    centres = [sign * size for sign in (1, -1) for size in (0, 2**24, 1_700_000_000, 2**31, 2**53, 2**60, 2**63, 2**64)]
    near = {centre + step for centre in centres for step in (-257, -128, -3, -1, 0, 1, 3, 128, 129, 384)}
    integers = np.array(sorted(each for each in near if limits.min <= each <= limits.max), dtype)
    floats = np.sort(np.float32([*centres, 0.5, -0.0, 1e-40, np.inf, -np.inf, np.nan]))
    for op in ("less", "greater_equal", "equal", "not_equal"):
        assert_array_equal(
            getattr(wo, op)(integers[:, None], floats).numpy(), getattr(np, op)(integers[:, None], floats)
        )
    for table, sought in ((integers, floats), (floats, integers)):
        assert_array_equal(wo.searchsorted(table, sought, "right").numpy(), np.searchsorted(table, sought, "right"))
        assert_array_equal(wo.isin(sought, table).numpy(), (sought[:, None] == table).any(1))


@pytest.mark.parametrize("op", COMPARISONS)
def test_a_python_float_keeps_its_digits_beside_integers(op):
    times = 1_700_000_000 + np.arange(-2, 3)
    for number in (1.7e9, 1.7e9 + 1, 1.7e9 + 0.5, np.float64(1.7e9 - 0.5), 1e30, -np.inf, np.nan):
        assert_array_equal(getattr(wo, op)(times, number).numpy(), getattr(np, op)(times, number))
        assert_array_equal(getattr(wo, op)(number, wo.array(times)).numpy(), getattr(np, op)(number, times))
    assert getattr(wo, op)(np.uint8([2]), 2 + 1e-9).item() == getattr(np, op)(2, 2 + 1e-9)
