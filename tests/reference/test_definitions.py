"""What PyTorch has no word for, against answers small enough to check by eye."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

from support.calls import f32
from support.image_strategies import packings
from wgpuops.reference import DEFINITIONS


def test_nc4hw4_has_the_batch_inside_the_slice():
    x = np.arange(1, 11).reshape(2, 5, 1, 1)
    assert DEFINITIONS["pack"](x, "NC4HW4")[:, :, 0, 0].tolist() == [
        [[1, 2, 3, 4], [6, 7, 8, 9]],
        [[5, 0, 0, 0], [10, 0, 0, 0]],
    ]


def test_nc16hw16_has_the_batch_outside_and_zero_pad_columns():
    packed = DEFINITIONS["pack"](np.arange(1, 35).reshape(2, 17, 1, 1), "NC16HW16", pad=(1, 2))
    assert packed.shape == (2, 2, 1, 4, 16)
    assert packed[1, :, 0, :, 0].tolist() == [[0, 18, 0, 0], [0, 34, 0, 0]]


def test_pack8_packs_the_first_axis():
    packed = DEFINITIONS["pack"](np.arange(18).reshape(9, 2), "pack8")
    assert packed[:, 1].tolist() == [[1, 3, 5, 7, 9, 11, 13, 15], [17, 0, 0, 0, 0, 0, 0, 0]]


@given(packings())
def test_unpack_undoes_pack(call):
    x, layout = call.args
    assert_array_equal(DEFINITIONS["unpack"](call.expected(), layout, x.shape, **call.kwargs), x)


def test_dequantize_looks_scales_up_by_block():
    weight = DEFINITIONS["dequantize"](np.array([[1, 2, 3, 4, 5]]), f32([2, 10]), f32([0, 1]), block_size=3)
    assert weight.tolist() == [[2, 4, 6, 41, 51]]


def test_quantize_spreads_its_steps_over_each_block():
    assert_allclose(DEFINITIONS["quantize"](f32([0, 7.4, 15, 3, 3]), bits=4, block_size=3), [[0, 7, 15, 3, 3]])


def test_pad_values_follow_the_output_channel():
    padded = DEFINITIONS["pad"](f32([[9]]), (1, 0, 0, 0, 1, 0), value=f32(1, 2))
    assert padded.tolist() == [[[1, 1]], [[2, 9]]]


@pytest.mark.parametrize(
    ("mode", "expected"), [("nearest", [0, 16, 16]), ("bilinear", [8, 16, 40]), ("bicubic", [5, 16, 36])]
)
def test_explicit_source_positions_and_catmull_rom(mode, expected):
    options = {"source_scale": (1, 0.5), "source_offset": (0, 0.5), "cubic_a": -0.5}
    assert (
        DEFINITIONS["interpolate"](f32([[[0, 16, 64, 144]]]), (1, 3), mode=mode, **options).ravel().tolist() == expected
    )


def test_roi_bins_stay_inside_the_box():
    """In float32, 13 * (7 / 13) is more than 7."""
    pooled = DEFINITIONS["roi_pool"](np.arange(8.0).reshape(1, 1, 1, 8), f32([0, 0, 0, 6, 0]), (1, 13))
    assert pooled.ravel().tolist() == [0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6]


def test_uneven_pool_padding():
    x, padding = f32([[1, 2, 6]]), ((0, 0), (0, 1))
    assert DEFINITIONS["max_pool2d"](-x, (1, 2), padding=padding).ravel().tolist() == [-1, -6]
    assert DEFINITIONS["avg_pool2d"](x, (1, 2), padding=padding).ravel().tolist() == [1.5, 3]
    assert DEFINITIONS["avg_pool2d"](x, (1, 2), padding=padding, count_include_pad=False).ravel().tolist() == [1.5, 6]


def test_a_python_float_takes_the_dtype_of_the_array():
    assert DEFINITIONS["equal"](f32(0.1), 0.1).all()


def test_erfinv_keeps_the_digits_of_a_small_argument():
    assert_allclose(DEFINITIONS["erf"](DEFINITIONS["erfinv"](np.array(1e-20))), 1e-20, rtol=1e-14)
