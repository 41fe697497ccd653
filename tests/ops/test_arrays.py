import copy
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
from wgpuops.runtime.selection import reopen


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
        ([[1, 2], [3, 4]], np.int64),
        ([], np.float32),
        (np.array([2**63 - 1, -(2**63)]), np.int64),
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


def test_an_array_shares_nothing_with_the_host():
    host = f32(1, 2)
    x, doubled = wo.array(host), wo.multiply(host, 2)
    host[:] = x.numpy()[:] = 0
    assert (x.tolist(), doubled.tolist()) == ([1, 2], [2, 4])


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
        view._storage is x._storage for view in (x.T, x[1:, ::-2], x.reshape(2, 12), wo.broadcast_to(x, (3, 4, 6)))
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


def test_zeros_and_ones_are_float32_unless_told_otherwise():
    assert wo.zeros(2, None).dtype == wo.ones(2, None).dtype == np.float32


@pytest.mark.parametrize("value", [np.nan, -np.inf, 2.0**31, 10**400], ids=lambda value: str(value)[:10])
def test_a_number_that_the_dtype_cannot_hold_is_refused(value):
    for call in (lambda: wo.full(2, value, np.int32), lambda: wo.pad(i32(1), (1, 1), value=value)):
        with pytest.raises((ValueError, TypeError), match=r"^(full|pad):"):
            call()


def test_an_integer_past_every_float_is_refused():
    for op in (wo.multiply, wo.leaky_relu):
        with pytest.raises(ValueError, match=f"^{op.__name__}: .* too large for a float"):
            op(f32(1), 10**400)


ROWS = np.array([[1, 0, -1]])


@pytest.mark.parametrize(
    "key", [ROWS, [1, 0], [], np.s_[::-1, ROWS], np.s_[..., ROWS], np.s_[1, ROWS], np.s_[0, :, ROWS], np.s_[None, ROWS]]
)
def test_an_array_of_integers_indexes_as_in_numpy(key):
    x = sample((2, 4, 5))
    assert_array_equal(wo.array(x)[key].numpy(), x[key], strict=True)


def test_an_index_that_was_computed_stays_on_the_gpu():
    x = sample((4, 4))
    assert_array_equal(wo.compile(lambda x: x[x[0].argmax()])(x).numpy(), x[x[0].argmax()])


def test_a_result_serves_where_python_wants_a_number():
    scores = wo.array([0.25, 0.75])
    assert f"{['cat', 'dog'][scores.argmax()]} {+scores.max():.0%}" == "dog 75%"
    with pytest.raises(TypeError, match="0-d array of integers"):
        range(scores.max())


def test_copies_stay_on_their_device():
    x = wo.array([1.0], device=reopen(wo.current_device()))
    assert [(each.device, each.item()) for each in (copy.copy(x), copy.deepcopy(x))] == [(x.device, 1)] * 2
