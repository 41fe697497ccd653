import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wgpuops as wo
from support import strategies
from support.calls import Call, assert_close, f32, sample
from support.running import check, check_drawn, checked_device


@pytest.mark.parametrize("family", [strategies.matmuls, strategies.linears])
@given(data=st.data())
def test_any_shape_and_layout(family, data):
    check_drawn(data, family())


@pytest.mark.parametrize("left", ["dense", "transposed"])
@pytest.mark.parametrize("right", ["dense", "transposed"])
@pytest.mark.parametrize(("rows", "inner", "columns"), [(256, 128, 384), (261, 77, 259)])
def test_several_tiles(rows, inner, columns, left, right, rng):
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((rows, inner), (inner, columns)))
    check(Call("matmul", a, b), left, right)


@pytest.mark.parametrize("parallel_threads", [1, 1 << 20])
@pytest.mark.parametrize(
    ("rows", "inner", "columns"), [(1, 1024, 300), (300, 1024, 1), (5, 200_000, 6), (70_000, 3, 2), (40, 3000, 48)]
)
def test_thin_shapes_on_narrow_and_wide_devices(rows, inner, columns, parallel_threads):
    with wo.use(checked_device(parallel_threads=parallel_threads)):
        check(Call("matmul", sample((rows, inner)), sample((inner, columns), seed=1)))


def test_float16_is_summed_in_float32():
    check(Call("matmul", np.ones((9, 5000), np.float16), np.ones((5000, 9), np.float16)))


@pytest.mark.parametrize(("rows", "inner", "columns"), [(1, 3000, 5), (37, 40, 33)])
def test_integers_are_exact_and_wrap(rows, inner, columns):
    check(Call("matmul", sample((rows, inner), np.int32), sample((inner, columns), np.int32)))


def test_mixed_precision_gives_float32():
    check(Call("linear", sample((5, 12)), sample((7, 12), np.float16), sample((7,), np.float16)))


def test_nan_and_infinity_stay_in_their_row_and_column():
    a, b = np.abs(sample((37, 13))) + 1, np.abs(sample((13, 35))) + 1
    a[3, 12], a[36, 0], b[12, 34] = np.inf, np.nan, np.inf
    check(Call("matmul", a, b))


def test_an_empty_inner_axis_leaves_the_bias():
    check(Call("linear", sample((3, 0)), sample((2, 0)), f32(1, 2)))


def test_the_operator_and_a_dot_product():
    x = f32(1, 2, 3)
    assert (wo.array(x) @ x).item() == (x @ wo.array(x)).item() == 14


def test_one_array_on_both_sides():
    host = sample((20, 12))
    x = wo.array(host)
    assert_close(x @ x.T, host @ host.T)
