"""Ops that look positions up, at the sizes and indices where that takes more than one plain kernel."""

import numpy as np
import pytest

import wgpuops as wo
from support.calls import Call, f32, sample
from support.running import check, checked_device


@pytest.fixture
def tiny_bindings():
    with wo.use(checked_device(max_binding_bytes=2048)):
        yield


@pytest.mark.usefixtures("tiny_bindings")
@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_padding_an_axis_that_is_longer_than_a_binding(mode):
    check(Call("pad", sample((1500,)), (700, -3), mode))
    check(Call("pad", sample((2, 40, 30)), (3, 4, -2, 9), mode), "channels last")


@pytest.mark.usefixtures("tiny_bindings")
@pytest.mark.parametrize("layout", ["dense", "transposed"])
@pytest.mark.parametrize("axis", [0, 1])
def test_taking_from_a_table_that_is_larger_than_a_binding(layout, axis, rng):
    check(Call("take", sample((90, 40)), rng.integers(-40, 40, (7, 4), np.int32), axis), layout)


def test_resizing_keeps_its_place_far_along_a_row():
    check(Call("interpolate", sample((1, 1, 3, 5000)), (2, 70_001), mode="bicubic"))


def test_one_bin_may_be_a_whole_large_image():
    image = sample((1, 1, 600, 700))
    image[..., -1, -1] = 100
    check(Call("roi_pool", image, f32([0, 0, 0, 699, 599]), 1))


@pytest.mark.parametrize("channels", [24, 27])
def test_packing_large_channels_last_images(channels):
    check(Call("pack", sample((2, channels, 21, 23)), "NC4HW4"), "channels last")


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("layout", ["dense", "channels last"])
@pytest.mark.parametrize("width", [20, 24, 52])
def test_enlarging_where_neighbouring_columns_share_taps(mode, layout, width):
    check(Call("interpolate", sample((2, 3, 5, 10)), (9, width), mode=mode), layout)
