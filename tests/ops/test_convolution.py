import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wgpuops as wo
from support.calls import FLOATS, Call, assert_close, f32, sample
from support.image_strategies import convolutions, transposed_convolutions
from support.lowering import lower
from support.running import check, check_drawn, checked_device

FAMILIES = {
    "any kernel": convolutions(),
    "1x1": convolutions(st.just((1, 1))),
    "3x3": convolutions(st.just((3, 3))),
    "depthwise": convolutions(st.sampled_from([(3, 3), (5, 5), (1, 2), (4, 3)]), depthwise=True),
    "winograd": convolutions(st.sampled_from([(3, 3), (5, 5)]), algorithm="winograd"),
    "transposed": transposed_convolutions(),
    "transposed depthwise": transposed_convolutions(depthwise=True),
}


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_any_arguments_and_layout(family, data):
    check_drawn(data, FAMILIES[family])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("image", "kernel", "options"),
    [
        ((1, 3, 64, 64), (64, 3, 7, 7), {"stride": 2, "padding": 3}),
        ((2, 64, 28, 28), (64, 64, 3, 3), {"padding": 1}),
        ((1, 256, 7, 7), (128, 256, 3, 3), {"padding": 1}),
        ((1, 64, 28, 28), (128, 64, 1, 1), {"stride": 2}),
        ((1, 96, 30, 30), (96, 1, 3, 3), {"stride": 2, "padding": 1, "groups": 96}),
        ((1, 3, 64, 64), (48, 3, 16, 16), {"stride": 16}),
    ],
)
def test_layers_of_real_models_as_a_large_gpu_would_run_them(image, kernel, options, dtype, rng):
    x, weight, bias = (rng.standard_normal(shape).astype(dtype) for shape in (image, kernel, kernel[:1]))
    with wo.use(checked_device(parallel_threads=65_536)):
        check(Call("conv2d", x, weight, bias, **options), "channels last")


@pytest.mark.parametrize("size", [3, 5])
def test_winograd_with_many_channels(size, rng):
    x, weight = (rng.standard_normal(shape, np.float32) for shape in ((1, 128, 13, 15), (40, 128, size, size)))
    check(Call("conv2d", x, weight, padding="same", algorithm="winograd"))


@pytest.mark.parametrize("groups", [1, 4])
@pytest.mark.parametrize("op", ["conv2d", "conv_transpose2d"])
def test_nan_and_infinity_reach_only_the_windows_that_hold_them(op, groups):
    x = sample((1, 4, 9, 9))
    x[0, 1, 0, 0], x[0, 3, 8, 8] = np.nan, np.inf
    check(Call(op, x, np.ones((4, 4 // groups, 3, 3), np.float32), stride=2, padding=1, groups=groups))


def test_padding_wider_than_the_kernel_leaves_the_bias():
    check(Call("conv2d", sample((1, 2, 3, 3)), sample((2, 2, 1, 1)), f32(1, 2), padding=3))


def test_one_weight_serves_several_kinds_of_convolution():
    """Each keeps its own packed copy of the weight."""
    x, host = sample((1, 8, 6, 6)), sample((8, 8, 3, 3))
    weight = wo.array(host)
    for op, key, options in [
        ("conv2d", np.s_[:], {"algorithm": "direct"}),
        ("conv2d", np.s_[:], {"algorithm": "winograd"}),
        ("conv2d", np.s_[::-1], {"algorithm": "winograd"}),
        ("conv2d", np.s_[:, :4], {"groups": 2}),
        ("conv_transpose2d", np.s_[:], {}),
        ("conv_transpose2d", np.s_[:], {"groups": 2}),
        ("conv_transpose2d", np.s_[:], {"stride": 2}),
    ] * 2:
        assert_close(getattr(wo, op)(x, weight[key], **options), Call(op, x, host[key], **options).expected())


@pytest.mark.parametrize("layout", ["dense", "channels last"])
@pytest.mark.parametrize(
    ("kernel", "stride", "padding"), [((4, 4), 2, 1), ((6, 4), (3, 2), ((4, 2), (3, 1))), ((3, 8), (1, 4), (0, 2))]
)
def test_a_transposed_convolution_with_even_phases_is_one_product(kernel, stride, padding, layout):
    call = Call(
        "conv_transpose2d", sample((2, 11, 5, 6)), sample((11, 7, *kernel), seed=1), sample((7,)), stride, padding
    )
    check(call, layout)
    assert [launch.shader.label for launch in lower(call)[1]].count("gemm/core") == 1


@pytest.mark.parametrize("algorithm", ["direct", "winograd"])
def test_what_lies_beside_the_last_channels_is_not_read(algorithm):
    pixels = sample((2, 6, 7, 12))
    pixels[..., 10:] = np.nan
    x, weight = pixels.transpose(0, 3, 1, 2), sample((9, 10, 3, 3), seed=1)
    result = wo.conv2d(wo.array(pixels).transpose(0, 3, 1, 2)[:, :10], weight, algorithm=algorithm)
    assert_close(result, Call("conv2d", x[:, :10], weight).expected())


@pytest.mark.parametrize(("channels", "groups"), [(16, 1), (19, 1), (18, 2)])
@pytest.mark.parametrize("kernel", [3, 5])
def test_uneven_phases_share_one_copy_of_the_input(channels, groups, kernel):
    x, weight = sample((2, channels, 9, 10)), sample((channels, 9, kernel, kernel), seed=1)
    call = Call("conv_transpose2d", x, weight, stride=2, padding=1, groups=groups)
    check(call)
    assert sum(any(binding.slot == 0 for binding in launch.bindings) for launch in lower(call)[1]) == 1
