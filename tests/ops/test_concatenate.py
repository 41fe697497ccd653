import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.calls import ALL_DTYPES, Call, sample
from support.lowering import lower
from support.running import check, check_drawn


@st.composite
def concatenations(draw):
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 4, 8]), min_size=1, max_size=4))
    axis, dtype = draw(st.integers(0, len(shape) - 1)), draw(st.sampled_from(ALL_DTYPES))
    lengths = draw(st.lists(st.sampled_from([0, 1, 3, 4, 8]), min_size=1, max_size=10))
    shapes = [(*shape[:axis], length, *shape[axis + 1 :]) for length in lengths]
    return Call("concatenate", [sample(each, dtype, seed) for seed, each in enumerate(shapes)], axis - len(shape))


@given(st.data())
def test_any_arrays_axis_and_layout(data):
    call = data.draw(concatenations())
    check_drawn(data, st.just(call), dtype=call.arrays[0].dtype)


@pytest.mark.parametrize("layouts", [("dense",) * 3, ("channels last",) * 3, ("dense", "channels last", "transposed")])
@pytest.mark.parametrize("channels", [(33, 34, 1), (16, 32, 4)])
def test_large_images(channels, layouts):
    check(Call("concatenate", [sample((2, count, 20, 23)) for count in channels], 1), *layouts)


@pytest.mark.parametrize(("arrays", "dispatches"), [(2, 1), (7, 1), (8, 2), (20, 3)])
def test_arrays_share_dispatches(arrays, dispatches):
    assert len(lower(Call("concatenate", [np.ones((5, 3), np.float32)] * arrays, 1))[1]) == dispatches
