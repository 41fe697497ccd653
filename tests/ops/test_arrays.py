import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal

import wgpuops as wo
from support import image_strategies, strategies
from support.calls import ALL_DTYPES, Call, f32, i32, sample
from support.running import LAYOUTS, check, check_drawn, layouts, place


@pytest.mark.parametrize("dtype", ALL_DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_round_trip(layout, dtype):
    x = sample((3, 5, 7), dtype)
    assert_array_equal(wo.array(place(x, layout)).numpy(), x, strict=True)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, np.float32),
        (True, np.bool_),
        ([[1, 2], [3, 4]], np.int32),
        ([], np.float32),
        (np.array([2**31 - 1, -(2**31)]), np.int32),
        (np.arange(3, dtype=">f4"), np.float32),
        (np.broadcast_to(np.arange(3.0), (2, 3)), np.float32),
        (np.lib.stride_tricks.sliding_window_view(np.arange(5.0), 3), np.float32),
        (np.frombuffer(bytes(9), np.float32, offset=1), np.float32),
        (np.array([(1, 2.0), (3, 4.0)], "i1,f4")["f1"], np.float32),
    ],
)
def test_anything_that_numpy_holds(data, dtype):
    assert_array_equal(wo.array(data).numpy(), np.asarray(data, dtype), strict=True)
    assert_array_equal(wo.copy(data).numpy(), np.asarray(data, dtype), strict=True)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_filled_arrays(dtype):
    for shape in [(), 5, (2, 0), (3, 4)]:
        assert_array_equal(wo.zeros(shape, dtype).numpy(), np.zeros(shape, dtype), strict=True)
        assert_array_equal(wo.ones(shape, dtype).numpy(), np.ones(shape, dtype), strict=True)
        assert_array_equal(wo.full(shape, 7, dtype).numpy(), np.full(shape, 7, dtype), strict=True)


def test_arrays_are_values():
    host = f32(1, 2)
    x, doubled = wo.array(host), wo.multiply(host, 2)
    host[:] = x.numpy()[:] = 0
    y = x
    y += 1
    assert (x.tolist(), doubled.tolist(), y.tolist()) == ([1, 2], [2, 4], [2, 3])


def test_the_python_protocols():
    x = wo.array(i32([1, 2, 3], [4, 5, 6]))
    assert (x.shape, x.ndim, x.size, len(x), x.T.shape) == ((2, 3), 2, 6, 2, (3, 2))
    assert [row.tolist() for row in x] == np.asarray(x).tolist() == pickle.loads(pickle.dumps(x)).tolist()
    assert (x[1, 2].item(), int(x[0, 1]), float(x[0, 1]), bool(x[0, 0])) == (6, 2, 2.0, True)
    assert repr(x[0]) == "Array([1, 2, 3], shape=(3,), dtype=int32)"


@settings(max_examples=4 * settings().max_examples)
@given(st.data())
def test_chains_of_views(data):
    expected = sample(data.draw(strategies.shapes(0, 4)))
    x = wo.array(expected)
    for _ in range(2):
        key = data.draw(hnp.basic_indices(expected.shape, allow_newaxis=True))
        order = data.draw(st.permutations(range(np.ndim(expected[key]))))
        x, expected = x[key].transpose(order), np.asarray(expected[key]).transpose(order)
        if expected.size:
            shape = data.draw(st.sampled_from([x.shape, x.shape[::-1], (-1, *x.shape[2:]), (*x.shape[:-2], 1, -1)]))
            x, expected = x.reshape(shape), expected.reshape(shape)
    assert_array_equal(x.numpy(), expected, strict=True)


def test_transposes_and_slices_share_storage():
    x = wo.zeros((4, 6))
    assert all(
        view.storage is x.storage for view in (x.T, x[1:, ::-2], x.reshape(2, 12), wo.broadcast_to(x, (3, 4, 6)))
    )


@settings(max_examples=2 * settings().max_examples)
@given(st.data())
def test_movements(data):
    check_drawn(data, strategies.movements())


def test_concatenate_promotes():
    check(Call("concatenate", [i32(1, 2), f32(0.5), np.ones(3, np.float16)]))


@given(image_strategies.packings(), layouts)
def test_pack_and_unpack(call, layout):
    check(call, layout)
    x, name = call.args
    check(Call("unpack", call.expected().astype(x.dtype), name, x.shape, **call.kwargs), layout)
