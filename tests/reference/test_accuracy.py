import numpy as np
import pytest

from support.calls import f32, i32
from wgpuops.reference import max_error, tolerance


def test_error_is_over_the_largest_value_or_over_each():
    assert max_error(f32(2, 100), [1, 100]) == 0.01
    assert max_error(f32(2, 100), [1, 100], elementwise=True) == 1
    assert max_error(f32(0.5), [0], elementwise=True) == 5


@pytest.mark.parametrize(
    ("actual", "expected"),
    [([np.nan], [1]), ([1], [np.nan]), ([np.inf], [1]), ([1], [np.inf]), ([np.inf], [-np.inf]), ([1, 1], [1])],
)
@pytest.mark.parametrize("elementwise", [False, True])
def test_a_misplaced_special_value_or_shape_is_an_infinite_error(actual, expected, elementwise):
    assert max_error(f32(*actual), expected, elementwise=elementwise) == np.inf


def test_an_expected_infinity_does_not_hide_other_errors():
    assert max_error(f32(np.inf, np.nan, 3), [np.inf, np.nan, 2]) == 0.5


def test_overflow_of_the_dtype_is_no_error():
    assert max_error(np.array([np.inf], np.float16), [1e6]) == 0


def test_empty_and_zero_results():
    assert max_error(f32(), []) == max_error(f32(0), [0]) == 0
    assert max_error(f32(1e-20), [0]) > 1


def test_integers_must_be_exact():
    assert max_error(i32(2**31 - 1), [2**31 - 2]) > tolerance(np.int32) == 0
