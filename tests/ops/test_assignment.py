import copy
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import wgpuops as wo
from support import programs
from support.calls import ALL_DTYPES, assert_close, f32, sample
from support.running import checked_device


def like_numpy(program, *arrays):
    """Runs it on copies of both kinds, and compares those and what it returns."""
    ours, numpys = [wo.array(each) for each in arrays], [each.copy() for each in arrays]
    for got, wanted in zip([*ours, program(*ours)], [*numpys, program(*numpys)], strict=True):
        if wanted is not None:
            assert_array_equal(got.numpy(), np.asarray(wanted), strict=True)


@settings(max_examples=4 * settings().max_examples)
@given(st.data())
def test_random_programs_leave_every_array_as_numpy_does(data):
    start = data.draw(programs.starting_arrays())
    steps = data.draw(programs.programs(start))
    ours = programs.run(steps, [wo.array(each) for each in start])
    for got, wanted in zip(ours, programs.run(steps, start), strict=True):
        assert_array_equal(got.numpy(), wanted, strict=True)


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow", "imatmul"])
def test_each_augmented_assignment_writes_through_a_view(name):
    like_numpy(
        lambda x, y: getattr(operator, name)(x[1:3, ::-2], y), np.full((4, 4), 4, np.float32), f32([1, 2], [2, 1])
    )


@pytest.mark.parametrize("name", ["iand", "ior", "ixor"])
@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int64])
def test_bitwise_updates(name, dtype):
    like_numpy(lambda x, y: getattr(operator, name)(x[1:], y), sample((8,), dtype), sample((7,), dtype))


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_a_write_leaves_the_rest_of_its_words_alone(dtype):
    def program(x, y):
        x[1:3] = y[:2]
        x[4:12] = y
        x[13::2] = 1
        x[[0, -2]] = y[2:4]

    with wo.use(checked_device(f16=False)):
        like_numpy(program, sample((19,), dtype), sample((8,), dtype, 1))


@pytest.mark.parametrize("size", [9, 300])
def test_overlapping_sides_are_read_before_they_are_written(size):
    def program(x):
        x[1:] = x[:-1]
        x += x.T
        x[:] = x[::-1]
        x -= x[0]
        x *= x

    like_numpy(program, np.round(sample((size, size)) * 8))


def test_elements_swap_because_one_element_is_a_copy():
    def program(x):
        x[0], x[1] = x[1], x[0]
        last = x[2]
        last += 5

    like_numpy(program, f32(1, 2, 3))


def test_the_last_of_equal_indices_wins():
    places = np.random.default_rng(0).integers(-50, 50, 20_000)

    def program(x, places, values):
        x[places] = values
        x[places[:9], 1] += 1

    like_numpy(program, np.zeros((60, 4), np.float32), places, np.round(sample((20_000, 4)) * 99))


def test_masks_select_and_assign():
    def program(x):
        x[x > 1] = 0
        x[x < -1] *= 2
        x[x[:, 0] > 0] = x[0]
        x[:, x[0] < 0] = x[:, :1]
        x[True] += 1
        return x[x > 0]

    like_numpy(program, sample((6, 7)))


SEPARATE = {
    "array": wo.array,
    "astype": lambda x: x.astype(x.dtype),
    "copy": copy.copy,
    "positive": operator.pos,
    "flatten": lambda x: x.flatten(),
    "concatenate": lambda x: wo.concatenate([x]),
    "pad": lambda x: wo.pad(x, (0, 0)),
    "clip": wo.clip,
    "sum": lambda x: x.sum(axis=()),
    "interpolate": lambda x: wo.interpolate(x, scale_factor=1),
    "ravel of a part": lambda x: x[..., ::2].ravel(),
}


@pytest.mark.parametrize("op", SEPARATE)
def test_an_op_with_nothing_to_do_still_gives_a_separate_array(op):
    x = wo.ones((1, 1, 1, 4))
    SEPARATE[op](x)[...] = 7
    assert x.numpy().sum() == 4


def test_assignment_casts_freely_and_an_update_only_within_a_kind():
    x = wo.zeros(2, np.int32)
    x[:] = wo.array([1.9, -1.9])
    x += wo.array([1, 1])
    assert (x.tolist(), x.dtype) == ([2, 0], np.int32)
    with pytest.raises(TypeError, match=r"^divide: a float32 result cannot be stored in place in an array of int32"):
        x /= 2
    with pytest.raises(ValueError, match=r"^add: a result of shape \(3, 2\) cannot be stored"):
        x += wo.zeros((3, 2), np.int32)
    with pytest.raises(ValueError, match=r"^assign: values of shape \(3,\) do not broadcast"):
        x[:] = [1, 2, 3]
    with pytest.raises(ValueError, match=r"^assign: the int64 value 4294967296 does not fit"):
        x[0] = 2**32
    assert x.tolist() == [2, 0]


def test_a_ufunc_stores_in_its_out():
    like_numpy(lambda x: np.abs(np.add(x[:2], x[1:], out=x[1:]), out=x[:2]), f32(1, -2, -3))


def test_broadcast_views_and_their_views_are_read_only():
    wide = wo.broadcast_to(wo.zeros(3), (2, 3))
    for target in (wide, wide[0], wide.T[0], wo.broadcast_to(wo.zeros(3), 3)):
        with pytest.raises(ValueError, match="read-only"):
            target[0] = 1
        with pytest.raises(ValueError, match="read-only"):
            target += 1


def test_a_packed_weight_follows_a_write():
    x, weight = sample((1, 8, 9, 9)), wo.array(sample((8, 8, 3, 3)))
    before = wo.conv2d(x, weight).numpy()
    weight[:4] *= 2
    assert_close(wo.conv2d(x, weight).numpy(), before * np.repeat([2, 1], 4)[:, None, None])


def test_writes_to_an_array_larger_than_a_binding():
    def program(x, rows, columns):
        x[rows] = x[:40] + 1
        x[rows, columns] = 5
        x[:, columns[:3]] = x[:, :3] * 2
        x[::97, 1] += 1
        x += 1
        return x[rows, columns]

    rng = np.random.default_rng(0)
    with wo.use(checked_device(max_binding_bytes=4096)):
        like_numpy(program, sample((300, 20)), rng.integers(-300, 300, 40), rng.integers(20, size=40))


def test_an_array_that_stands_for_terabytes_is_refused_at_once():
    for value in (1, 1.0):
        for op in (wo.array, wo.sum):
            with pytest.raises(MemoryError, match=r"shape \(1000000, 1000000\)"):
                op(np.broadcast_to(value, (10**6, 10**6)))


@pytest.mark.parametrize("run", [lambda function: function, wo.compile], ids=["eager", "compiled"])
def test_augmented_assignment_makes_a_new_scalar_as_in_numpy(run):
    def program(x, given):
        first = total = x[0]
        total += x[1]
        whole = mean = x.sum()
        mean /= 2
        given += 1
        return first, total, whole, mean, given

    x = wo.array([1, 2])
    given = x.max()
    results = run(program)(x, given)
    assert [each.item() for each in (*results, given)] == [1, 3, 3, 1.5, 3, 2]
    kept = again = results[0]
    again += 1
    assert kept.item() == 1
