import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wgpuops as wo
from support import strategies
from support.calls import Call, assert_close, f32, i32, sample
from support.running import check, check_drawn

OPS = ["sum", "mean", "min", "max", "prod", "argmax"]


@pytest.mark.parametrize("op", OPS)
@given(data=st.data())
def test_any_axes_and_layout(op, data):
    check_drawn(data, strategies.reductions(op))


@pytest.mark.parametrize("op", ["sum", "max", "argmax"])
@pytest.mark.parametrize(("shape", "axis"), [((300_001,), 0), ((70_001, 3), 0), ((3, 70_004), 1), ((70_001, 3), 1)])
def test_more_elements_than_one_loop_or_one_grid_axis_covers(op, shape, axis):
    check(Call(op, sample(shape), axis))


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("axis", [0, 1])
def test_nan_and_infinities_pass_through(op, axis):
    x = np.ones((6, 700), np.float32)
    x[0, [333, 600]], x[1, -1], x[2, 5], x[3], x[4] = np.nan, np.nan, np.inf, -np.inf, np.inf
    check(Call(op, x if axis else x.T.copy(), axis))


def test_extremes_of_every_pair_of_unusual_floats():
    """Floats are compared as integers, so both signs of each kind of value have their own place."""
    sizes = np.uint32(
        [0, 1, 0x7FFFFF, 0x800000, 0x3F800000, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FC00000, 0x7FFFFFFF]
    )
    values = np.concatenate([sizes, sizes | 0x80000000]).view(np.float32)
    pairs = np.stack(np.meshgrid(values, values), axis=-1).reshape(-1, 2)
    with np.errstate(invalid="ignore"):
        for op in ("min", "max", "argmax"):
            np.testing.assert_array_equal(getattr(wo, op)(pairs, axis=1).numpy(), getattr(np, op)(pairs, axis=1))
        np.testing.assert_array_equal(wo.max_pool2d(pairs[None], (1, 2)).numpy().ravel(), pairs.max(axis=1))


@pytest.mark.parametrize("op", ["sum", "min", "max", "argmax"])
def test_the_extreme_integers(op):
    check(Call(op, i32([-(2**31)] * 3, [2**31 - 1] * 3, [2**24, 2**24 + 1, 1]), 1))


def test_argmax_takes_the_first_of_equals():
    x = np.zeros(100_000, np.float32)
    x[[70_000, 1234, 1235]] = 1
    assert wo.argmax(x).item() == 1234
    assert wo.argmax(f32(-0.0, 0.0)).item() == 0


@pytest.mark.parametrize("op", ["sum", "mean", "min", "max", "argmax"])
def test_booleans(op):
    check(Call(op, sample((7, 3), np.bool_), 1))


def test_float16_is_summed_in_float32():
    check(Call("sum", np.ones(50_000, np.float16)))
    check(Call("mean", np.full(50_000, 60_000, np.float16)))


@pytest.mark.parametrize("op", ["sum", "mean", "prod"])
def test_over_an_empty_axis(op):
    check(Call(op, np.empty((3, 0), np.float32), 1))


@pytest.mark.parametrize("op", OPS)
def test_a_0d_array_and_the_method(op):
    check(Call(op, np.array(2.5, np.float32)))
    assert getattr(wo.array(f32([1, 3])), op)(axis=1).tolist() == [getattr(np, op)([1, 3])]


@pytest.mark.parametrize("axis", [None, 0])
def test_a_hundred_million_values_sum_accurately(axis):
    tenths = wo.broadcast_to(np.full((25_000, 4), 0.1, np.float32), (1000, 25_000, 4))
    total = wo.sum(tenths, None if axis is None else (0, 1))
    assert_close(total, 1e7 if axis is None else [2.5e6] * 4)


@pytest.mark.parametrize("count", [41, 47, 123, 1023])
def test_the_mean_of_equal_values_is_that_value(count):
    rows = np.float32([[1], [0.5], [-3], [np.inf]]).repeat(count, axis=1)
    assert wo.mean(rows, axis=1).tolist() == [1, 0.5, -3, np.inf]
    assert wo.adaptive_avg_pool2d(rows[:, None], 1).reshape(4).tolist() == [1, 0.5, -3, np.inf]
