"""Counting and searching at the edges of what float32, or an array's own dtype, can hold."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wgpuops as wo

FAR = [(np.int32, 1_700_000_000), (np.int64, -(2**40)), (np.uint32, 4_000_000_000), (np.uint64, 2**45)]


@pytest.mark.parametrize(("dtype", "start"), FAR)
def test_histogram_of_integers_far_from_zero(dtype, start):
    times = (np.arange(22) + start).astype(dtype)
    edges = [-np.inf, start + 2.5, start + 7.0, start + 20.25, start + 20.5]
    for bins, limits in [(4, None), (4, (start + 1, start + 11)), (edges, None), (2, (-2e9, -1e9))]:
        got, wanted = np.histogram(wo.array(times), bins, limits), np.histogram(times, bins, limits)
        assert_array_equal(got[0].numpy(), wanted[0])
        assert_allclose(got[1].numpy(), wanted[1], rtol=1e-6)
    for values, limits in [(times, None), (times, (start + 1, start + 11)), (times[:1], None)]:
        got = wo.histogram(values, 4, limits, density=True).hist
        assert_allclose(got.numpy(), np.histogram(values, 4, limits, density=True)[0], rtol=1e-6)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("table", "numbers"),
    [
        (np.float16([0, 1, 2048, np.inf]), [1.0001, 0.9999, 2049, 70000.0]),
        (np.arange(3) + 2**24, [2**24 + 0.5, 2**24 + 1.0, np.nan, -np.inf, 1e30]),
        (np.uint8([0, 5, 255]), [300, -1, -0.5, 254.5, 255.5, 5]),
    ],
)
def test_searching_for_a_python_number(table, numbers, side):
    for number in numbers:
        assert wo.searchsorted(table, number, side).item() == np.searchsorted(table.astype(float), number, side)


def test_membership_of_a_python_number_in_float16():
    for number, wanted in [(1.0001, False), (2049, False), (2048, True)]:
        assert wo.isin(number, np.float16([1, 2048])).item() == wanted
        assert wo.isin(np.float16([1, 2048]), number).any().item() == wanted


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("edges", [np.linspace(0, 1, 11), [-np.inf, 0.1, 0.7], [0.3, 0.9, 1e300]])
def test_histogram_compares_with_unrounded_edges(dtype, edges):
    values = np.append(np.arange(11) / 10, [np.inf, -np.inf]).astype(dtype)
    expected, _ = np.histogram(values.astype(float), edges)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(wo.histogram(values, edges).hist.numpy(), expected)


def test_histogram_refuses_a_span_that_float32_cannot_hold():
    with pytest.raises(ValueError, match="span must be finite"):
        wo.histogram(np.float32([-3e38, 3e38]), 2).hist.numpy()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint64])
def test_repeat_by_unsigned_counts(dtype):
    x, counts = np.float32([1, 2, 3]), np.array([200, 0, 100], dtype)
    for given in (counts, wo.array(counts)):
        assert_array_equal(wo.repeat(x, given).numpy(), np.repeat(x, [200, 0, 100]))
