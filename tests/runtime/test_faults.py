"""A value that only the GPU can find to be bad raises at the next read or wait."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wgpuops as wo
from support.calls import f32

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
