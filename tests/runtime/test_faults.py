"""A value that only the GPU can find to be bad raises at the next read or wait."""

import functools
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wgpuops as wo
from support.calls import f32
from wgpuops.runtime import faults

TABLE = f32(10, 11, 12)


def assigned(x, i):
    x = wo.array(x)
    x[i] = 0
    return x


LOOKUPS = {
    "take": (lambda i: wo.take(TABLE, i), "take: index {} is out of range for axis 0, whose size is 3"),
    "index": (lambda i: wo.array([TABLE])[:, i], "index: index {} is out of range for axis 1, whose size is 3"),
    "two arrays": (lambda i: wo.array([TABLE] * 5)[[0, 4], i], "index {} is out of range for axis 1, whose size is 3"),
    "assign": (lambda i: assigned(TABLE, i), "assign: index {} is out of range for axis 0, whose size is 3"),
}


@pytest.mark.parametrize("name", LOOKUPS)
@pytest.mark.parametrize(
    ("dtype", "bad"), [(np.int32, 3), (np.int32, -4), (np.int64, 2**32 + 1), (np.uint32, 2**32 - 1)]
)
def test_an_index_out_of_range_raises_the_same_error_wherever_it_is(name, dtype, bad):
    function, message = LOOKUPS[name]
    good, wrong, compiled = np.array([2, 0], dtype), np.array([0, bad], dtype), wo.compile(function)
    for call, place in ((function, np.asarray), (function, wo.array), *[(compiled, np.asarray)] * 3):
        with pytest.raises(IndexError, match=message.format(bad)) as caught:
            call(place(wrong)).numpy()
        assert isinstance(caught.value, ValueError)
        assert call(place(good)).tolist() == function(good).tolist()


def test_a_wait_raises_and_so_does_a_read_of_what_came_from_the_result():
    wo.take(TABLE, wo.array([5]))
    with pytest.raises(IndexError, match="index 5"):
        wo.current_device().wait()
    with pytest.raises(IndexError, match="index 6"):
        (wo.take(TABLE, wo.array([6])) * 2).sum().item()
    wo.current_device().wait()


def test_an_assignment_with_a_bad_index_changes_nothing():
    x = wo.array(TABLE)
    x[wo.array([0, 7, 1])] = 0
    with pytest.raises(IndexError):
        x.numpy()
    assert x.tolist() == TABLE.tolist()


def test_one_bad_call_among_hundreds_that_are_not_read():
    lookup = wo.compile(lambda i: wo.take(TABLE, i))
    results = [lookup(np.array([9 if call == 5 else 1])) for call in range(300)]
    with pytest.raises(IndexError, match="index 9"):
        results[-1].numpy()
    assert results[-1].tolist() == [11]


def test_a_function_that_is_dropped_raises_nothing_later():
    lookup = wo.compile(lambda i: wo.take(TABLE, i))
    for _ in range(3):
        with pytest.raises(IndexError):
            lookup(np.array([9])).numpy()
    del lookup
    gc.collect()
    assert wo.take(TABLE, wo.array([1])).tolist() == [11]


def test_a_bad_constant_raises_on_every_call():
    index = wo.array([4])
    function = wo.compile(lambda x: x + wo.take(TABLE, index))
    for _ in range(2):
        with pytest.raises(IndexError, match="index 4"):
            function(f32(1)).numpy()


def test_a_fault_reaches_its_own_thread_and_readers_of_its_result_but_no_other():
    with ThreadPoolExecutor(1) as worker:
        result = worker.submit(lambda: wo.take(TABLE, wo.array([8]))).result()
        assert wo.take(TABLE, wo.array([1])).tolist() == [11]
        with pytest.raises(IndexError, match="index 8"):
            (result + 1).numpy()
        worker.submit(lambda: wo.take(TABLE, wo.array([9]))).result()
        wo.current_device().wait()
        with pytest.raises(IndexError, match="index 9"):
            worker.submit(wo.current_device().wait).result()


def test_a_thread_that_shares_state_does_not_take_the_error_from_the_one_at_fault():
    calls = wo.zeros(1)

    @wo.compile
    def serve(i):
        calls[...] += 1
        return wo.take(TABLE, i)

    bad = serve(wo.array([7]))
    with ThreadPoolExecutor(1) as other:
        assert isinstance(other.submit(calls.numpy).exception(), IndexError)
        assert other.submit(lambda: serve(wo.array([1])).tolist()).result() == [11]
    assert wo.take(TABLE, wo.array([2])).tolist() == [12]
    with pytest.raises(IndexError, match="index 7"):
        (bad + 1).numpy()
    assert calls.tolist() == [2]


@pytest.mark.parametrize("place", [np.asarray, wo.array])
@pytest.mark.parametrize("image", [2, -1])
def test_a_box_must_name_an_image(place, image):
    with pytest.raises(ValueError, match=rf"roi_pool: a box names image {image}.*, and the number of images is 2"):
        wo.roi_pool(wo.zeros((2, 1, 4, 4)), place(f32([0, 0, 0, 2, 2], [image, 0, 0, 2, 2])), 1).numpy()


def test_an_unused_lookup_and_a_profile_raise_too():
    unused = wo.compile(lambda i: (wo.take(TABLE, i), i + 1)[1])
    for call in (lambda i: unused(i).numpy(), lambda i: wo.profile(unused, i)):
        with pytest.raises(IndexError, match="index 3"):
            call(np.array([3]))


ROWS = np.arange(96, dtype=np.float32).reshape(3, 32)
quantized_rows = functools.cache(lambda: wo.quantize(ROWS))
STORED_LOOKUPS = {
    **{name: lookup for name, (lookup, _) in LOOKUPS.items()},
    "two arrays": lambda i: wo.array([TABLE] * 5)[i * 0, i],
    "embedding": lambda i: wo.embedding(i, ROWS),
    "quantised": lambda i: wo.take(quantized_rows(), i, axis=0),
    "along an axis": lambda i: wo.take_along_axis(TABLE, i, 0),
    "part of an argument": lambda i: wo.take(TABLE, i[:0:-1]),
}


@pytest.mark.parametrize("name", STORED_LOOKUPS)
def test_a_bad_index_from_the_host_leaves_a_compiled_functions_state_alone(name):
    total, lookup = wo.zeros(2), STORED_LOOKUPS[name]
    quantized_rows()

    @wo.compile
    def step(i):
        total[0] += 1
        total[1] += lookup(i).sum()

    for good in (np.array([2, 0]), np.arange(100) % 3, np.arange(101) % 3):
        step(good)
        before = total.tolist()
        for bad in (3, -4):
            with pytest.raises(IndexError, match=f"index {bad} is out of range"):
                step(np.append(good[:-1], bad))
        assert total.tolist() == before


def test_only_the_indices_in_use_are_checked_against_each_calls_own_sizes():
    @wo.compile
    def store(cache, i):
        cache[i[0]] = 1

    for length in (4, 9, 6):
        cache = wo.zeros(length)
        store(cache, np.array([-length, 99]))
        with pytest.raises(IndexError, match=f"whose size is {length}"):
            store(cache, np.array([length, 0]))
        assert cache.tolist() == [1] + [0] * (length - 1)


def test_state_that_a_refused_call_would_have_built_is_built_by_the_next():
    calls, made = wo.zeros(1), {}

    @wo.compile
    def step(i):
        if not made:
            made["total"] = wo.zeros(1)
        made["total"] += wo.take(TABLE, i)
        calls[...] += 1

    with pytest.raises(IndexError):
        step(np.array([3]))
    for _ in range(2):
        step(np.array([1]))
    assert (made["total"].item(), calls.item()) == (22, 2)


@pytest.mark.parametrize("wrap", [lambda function: function, wo.compile], ids=["eager", "compiled"])
def test_the_error_says_when_it_came_too_late_for_a_write(wrap):
    state = wo.zeros(1)

    def store(i):
        state[...] = wo.take(TABLE, i)

    for function, is_late in ((store, True), (lambda i: wo.take(TABLE, i), False)):
        wrap(function)(wo.array([7]))
        with pytest.raises(IndexError) as caught:
            wo.current_device().wait()
        assert getattr(caught.value, "__notes__", []) == [faults.STORED] * is_late
