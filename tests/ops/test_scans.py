import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wgpuops as wo
from support.calls import Call, f32, i32, sample
from support.running import check, check_drawn, checked_device


@st.composite
def running_sums(draw):
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 8, 36]), max_size=2))
    axis = draw(st.integers(0, len(shape)))
    shape.insert(axis, draw(st.sampled_from([1, 5, 16, 131, 1028])))
    dtype = draw(st.sampled_from([np.float32, np.float16, np.int32, np.bool_]))
    return Call("cumsum", sample(shape, dtype), draw(st.sampled_from([axis, axis - len(shape), None])))


@given(data=st.data())
def test_any_axis_and_layout(data):
    check_drawn(data, running_sums())


@pytest.mark.parametrize(("shape", "axis"), [((600_001,), 0), ((70_001, 4), 0), ((3, 170_004), 1)])
def test_lines_long_enough_to_be_split(shape, axis):
    with wo.use(checked_device(parallel_threads=1 << 17)):
        check(Call("cumsum", sample(shape, np.int32), axis))


@pytest.mark.parametrize(("shape", "axis"), [((40_000,), 0), ((300, 100), 0), ((100, 300), 1)])
def test_arrays_larger_than_a_binding(shape, axis):
    with wo.use(checked_device(max_binding_bytes=1 << 15)):
        check(Call("cumsum", sample(shape), axis))


def test_nan_and_infinity_reach_only_what_follows():
    assert np.array_equal(
        wo.cumsum(f32(1, 2, np.inf, 3, np.nan, 4)).numpy(), [1, 3, np.inf, np.inf, np.nan, np.nan], True
    )


def test_integers_widen():
    assert wo.cumsum(i32(2**31 - 1, 1, 1)).tolist() == [2**31 - 1, 2**31, 2**31 + 1]


def test_an_axis_out_of_range_is_refused():
    with pytest.raises(ValueError, match=r"cumsum: axis 1 is out of range for shape \(2,\)"):
        wo.cumsum(f32(1, 2), 1)
