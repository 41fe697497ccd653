"""Hard cases of the ops that generate, sort, scatter, count and sample."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wgpuops as wo
from support.calls import INTEGERS, Call, assert_close, f32, i32, sample
from support.every_op import MAKERS
from support.running import check, checked_device
from wgpuops.graph import interpret, trace
from wgpuops.reference.generating import threefry
from wgpuops.runtime.selection import reopen

slow = pytest.mark.slow


def tiny_bindings():
    return wo.use(checked_device(max_binding_bytes=4096, binding_alignment=256))


@pytest.mark.parametrize("call", MAKERS, ids=repr)
def test_an_op_without_arrays(call):
    check(call)
    assert_close(interpret(trace(lambda: call.apply(getattr(wo, call.op))), [])[0], call.expected())


@pytest.mark.parametrize("place", [0, 1, 35_000, -1])
def test_a_variance_in_one_pass_survives_an_outlier_and_keeps_an_infinity(place):
    x = sample((4, 70_001)) + np.float32(1000)
    x[:3, place] = 1e7, np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = x.astype(np.float64).var(1)
    assert_allclose(wo.var(x, 1).numpy(), expected, rtol=1e-5)
    assert_allclose(wo.var(np.ascontiguousarray(x.T), 0).numpy(), expected, rtol=1e-5)
    check(Call("layer_norm", x[[0, 3]], (70_001,)))


@pytest.mark.parametrize("length", [5, 70_001])
def test_normalize_of_rows_that_are_zero_tiny_or_not_finite(length):
    x = sample((5, length))
    x[0], x[1], x[2, 3], x[3, 1] = 0, 1e-16, np.nan, np.inf
    with np.errstate(invalid="ignore"):
        expected = x / np.maximum(np.linalg.norm(x.astype(np.float64), axis=1, keepdims=True), 1e-12)
    assert_allclose(wo.normalize(x).numpy(), expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_norms_of_integers_whose_powers_float32_cannot_hold(dtype):
    x = np.full((4, 9), np.iinfo(dtype).max, dtype)
    x[1, 1:], x[2], x[3, ::2] = 3, 0, np.iinfo(dtype).min
    for order in (2, 0.5, 10, -10):
        with np.errstate(divide="ignore"):
            expected = np.linalg.norm(x, order, axis=1)
        assert_allclose(wo.linalg.norm(x, order, axis=1).numpy(), expected, rtol=1e-5)
    assert_allclose(wo.compile(wo.linalg.norm)(x).item(), np.linalg.norm(x), rtol=1e-5)


def test_ranges_are_exact_where_they_can_be():
    assert wo.arange(2**62, 2**62 - 5, -2).tolist() == [2**62, 2**62 - 2, 2**62 - 4]
    assert wo.linspace(-0.3, 0.7, 1001).numpy()[[0, -1]].tolist() == f32(-0.3, 0.7).tolist()
    assert wo.linspace(-3e38, 3e38, 2).tolist() == f32(-3e38, 3e38).tolist()
    assert wo.linspace(-1, 9, 4, dtype=np.int8).tolist() == [-1, 2, 5, 9]
    assert (wo.arange(3, 3).shape, wo.arange(1, 0.5, -0.125).tolist()) == ((0,), [1, 0.875, 0.75, 0.625])
    assert wo.linspace(0, 1, 10, False).tolist() == wo.linspace(0, 1, 11).tolist()[:-1]
    assert wo.arange(0.0, 2**24 + 2, 4097 * 5).tolist() == list(range(0, 2**24 + 2, 4097 * 5))
    assert not wo.eye(2, k=-(2**70)).numpy().any()
    with pytest.raises(ValueError, match="299 does not fit in uint8"):
        wo.arange(300, dtype=np.uint8)


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_the_generator_gives_its_published_answers(key, counter, expected):
    assert tuple(map(np.ndarray.item, threefry(key, tuple(np.array(counter, np.uint32)[:, None])))) == expected


def test_random_numbers_depend_only_on_the_seed_and_the_position():
    expected = Call("random_uniform", 5001, seed=-(2**40)).expected()
    with tiny_bindings():
        assert_array_equal(wo.random_uniform(5001, seed=-(2**40)).numpy(), expected)
    assert_array_equal(wo.random_uniform((2, 6), seed=wo.array(-(2**40))).numpy().ravel(), expected[:12])
    normal = wo.random_normal(100_000, seed=3).numpy()
    assert_allclose([normal.mean(), normal.std(), (normal**4).mean() / 3], [0, 1, 1], atol=0.03)
    assert wo.random_uniform(20_000, 1, 2, seed=0, dtype=np.float16).numpy().max() < 2


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, *(pytest.param(each, marks=slow) for each in INTEGERS)])
@pytest.mark.parametrize("op", ["left_shift", "right_shift"])
def test_shifts_by_any_count(op, dtype):
    check(Call(op, sample((9, 1), dtype), np.arange(-3, 70).astype(dtype)))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_nextafter_bit_for_bit(dtype):
    limits = np.finfo(dtype)
    x = np.array([0, -0.0, 1, -1, limits.max, np.inf, -np.inf, np.nan, limits.tiny], dtype)
    with np.errstate(all="ignore"):
        assert_array_equal(wo.nextafter(x[:, None], x).numpy(), np.nextafter(x[:, None], x), strict=True)


def test_exact_logarithms_and_signed_zeros():
    assert wo.log10(10.0 ** np.arange(-10, 11)).tolist() == list(range(-10, 11))
    assert wo.log2(2.0 ** np.arange(-100, 100)).tolist() == list(range(-100, 100))
    for dtype in (np.float32, np.float16):
        zeros, divisors = np.array([[0.0], [-0.0], [-1]], dtype), np.array([2, -2, -np.inf], dtype)
        assert_array_equal(np.signbit(wo.floor_divide(zeros, divisors).numpy()), np.signbit(zeros // divisors))
        assert np.signbit(wo.log1p(zeros).numpy()).ravel().tolist() == [False, True, True]
    check(Call("hypot", f32(3e30, 3e-30, 0, np.inf), f32(4e30, 4e-30, -7, np.nan)))


def test_variance_and_closeness_beside_a_large_mean():
    check(Call("var", sample((1000,)) / 8 + np.float32(1e5)))
    assert np.isnan(wo.var(f32(np.nan)).item())
    check(Call("std", sample((1000,), np.int64)))
    assert wo.var(2**60 + np.array([1, 2, 6])).item() == pytest.approx(14 / 3)
    assert wo.isclose(np.array([2**60, 2**60 + 1]), 2**60, rtol=0).tolist() == [True, False]


def test_float_sums_that_meet_are_accurate_and_keep_special_values():
    values, cells = np.full(300_000, 0.1, np.float32), np.arange(300_000) % 6
    values[:10] = 1e4, np.inf, np.inf, np.nan, -np.inf, 1e-30, 0, np.inf, -np.inf, 1
    check(Call("scatter_add", f32(0, 0, 0, 0, 0, 0, -0.0), 0, cells, values))
    forward, backward = (wo.bincount(cells[10:][order], sample((299_990,))[order]) for order in np.s_[:, ::-1])
    assert_array_equal(forward.numpy(), backward.numpy())


MANY = sample((3000,), np.uint16).astype(np.int32) % 2000


@pytest.mark.parametrize(
    "call",
    [
        Call("searchsorted", np.sort(MANY), MANY, "right"),
        Call("flatnonzero", sample((9001,), np.bool_), size=7000),
        Call("scatter_add", sample((2000,)), 0, MANY, sample((3000,))),
        Call("take_along_axis", sample((2000, 2)), MANY.reshape(-1, 2), 0),
        Call("sort", MANY.reshape(30, 100)),
    ],
    ids=repr,
)
def test_arrays_larger_than_a_binding(call):
    with tiny_bindings():
        check(call)


IMAGES = sample((1, 1, 4, 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (Call("scatter_add", f32(0, 0), 0, i32(1, 2), f32(1, 1)), "index 2 is out of range"),
        (Call("take_along_axis", f32(0, 0), i32(-3), 0), "index -3 is out of range"),
        (Call("embedding", i32(0, -1), sample((2, 2))), "index -1 is out of range"),
        (Call("bincount", i32(0, 4), size=4), "index 4 is out of range"),
        (Call("repeat", f32(0, 0), i32(3, -1)), "count of -1"),
        (Call("histogram", f32(0, np.nan)), "must be finite"),
        (Call("histogram", f32(0, 1), f32(0, 2, 1)), "must not fall"),
        (Call("roi_align", IMAGES, f32([1, 0, 0, 2, 2]), 2), "names image 1"),
        (Call("roi_align", IMAGES, f32([0, 0, 0, 1e6, 1e6]), 2), "too large"),
        (Call("roi_align", IMAGES, f32([0, 0, 0, np.nan, 1]), 2), "not finite"),
    ],
    ids=repr,
)
def test_a_bad_value_on_the_gpu_raises_at_the_next_read(call, message):
    with pytest.raises(ValueError, match=f"{call.op}: .*{message}"):
        for result in call.map_arrays(wo.array).results(getattr(wo, call.op)):
            result.numpy()


IDLE = [
    Call("tile", IMAGES, 1),
    Call("repeat", IMAGES, 1, 0),
    Call("roll", IMAGES, 0, 0),
    Call("roll", IMAGES, (), ()),
    Call("diff", IMAGES, 0),
    Call("stack", [IMAGES]),
    Call("pixel_shuffle", IMAGES, 1),
    Call("einsum", "abcd->abcd", IMAGES),
    Call("max_pool3d", IMAGES, 1),
    Call("sum", IMAGES, (), dtype=np.float32),
]


@pytest.mark.parametrize("call", IDLE, ids=repr)
def test_an_op_with_nothing_to_do_still_gives_a_separate_array(call):
    def overwrite_the_result(x):
        call.map_arrays(lambda _: x).apply(getattr(wo, call.op))[...] = 0
        return x

    assert_array_equal(interpret(trace(overwrite_the_result, IMAGES), [IMAGES])[0], IMAGES)


def test_an_op_makes_its_own_arrays_on_its_arguments_device():
    other = reopen(wo.current_device())
    assert wo.tril(wo.ones((2, 2), device=other)).device is other


def test_roi_align_takes_a_list_of_boxes_for_each_image():
    images, boxes = sample((2, 1, 5, 5)), f32([0, 1, 0, 4, 3], [1, 0, 1, 2, 4])
    assert_close(
        wo.roi_align(images, [boxes[:1, 1:], boxes[1:, 1:]], 2), Call("roi_align", images, boxes, 2).expected()
    )


@slow
@pytest.mark.parametrize("op", ["sort", "argsort"])
@pytest.mark.parametrize("arrange", [lambda x: x, np.sort, lambda x: np.sort(x)[::-1], np.sign, np.zeros_like])
def test_a_long_sort(op, arrange):
    check(Call(op, arrange(sample((300_007,)))))
