"""A NaN, an infinity or a huge value reaches only the outputs that read it, whichever kernel runs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wgpuops as wo
from support.calls import Call, assert_close, sample
from support.lowering import lower
from support.running import check, checked_device
from wgpuops.ops.attention import masked_attention
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.winograd import TILE_SIDES
from wgpuops.reference import DEFINITIONS

outliers = st.one_of(
    st.sampled_from([np.nan, np.inf, -np.inf, 1e37]), st.floats(1, 12).map(lambda digits: -(10.0**digits))
)


def assert_each_output_is_exact(x, weight, **options):
    """Each error is measured against that output's own terms, so a large neighbour excuses nothing."""
    call = Call("conv2d", x, weight, **options)
    actual, expected = call.apply(wo.conv2d).numpy(), call.expected()
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    errors = np.abs(actual[finite] - expected[finite])
    assert np.all(errors <= 3e-4 * call.map_arrays(np.abs).expected()[finite])


@pytest.mark.parametrize(("channels", "kernel", "groups"), [(18, 3, 1), (6, 3, 2), (5, 5, 1)])
@given(spots=st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9), st.integers(0, 10), outliers), max_size=3))
def test_winograd_keeps_outliers_in_their_windows(channels, kernel, groups, spots):
    x = sample((2, channels, 10, 11))
    for channel, row, column, value in spots:
        x[1, channel, row, column] = value
    weight = sample((16, channels // groups, kernel, kernel), seed=1) / 8
    assert_each_output_is_exact(x, weight, padding=1, groups=groups, algorithm="winograd")


def test_winograd_with_an_infinite_weight_and_with_a_blank_region(each_tile):
    x, weight = sample((1, 16, 12, 12)), sample((16, 16, 3, 3), seed=1)
    x[..., 5:] = 0
    assert_each_output_is_exact(x, weight, padding=1, algorithm="winograd")
    weight[3, 2, 0, 1] = np.inf
    assert_each_output_is_exact(x, weight, padding=1, algorithm="winograd")


@pytest.fixture(params=TILE_SIDES)
def each_tile(request, monkeypatch):
    monkeypatch.setattr("wgpuops.ops.convolution.algorithms", lambda *_: [request.param])
    wo.current_device().lowered.clear()
    yield
    wo.current_device().lowered.clear()


def test_winograds_error_is_a_small_share_of_each_outputs_own_window(each_tile):
    """Each image has a spike of its own size, from harmless to huge, at each place in a tile."""
    rng, count = np.random.default_rng(0), 16 * 12
    x, weight = np.maximum(rng.standard_normal((count, 16, 8, 8), "f"), 0), rng.standard_normal((16, 16, 3, 3), "f")
    image = np.arange(count)
    x[image, 0, 2 + image % 4, 2 + image // 4 % 4] = 30 * 2.0 ** (image // 16)
    call = Call("conv2d", x, weight, padding=1, algorithm="winograd")
    peaks = Call("max_pool2d", x, 3, stride=1, padding=1).expected()
    own = np.einsum("nchw,oc->nohw", peaks, np.abs(weight).max((2, 3)))
    assert np.all(np.abs(call.apply(wo.conv2d).numpy() - call.expected()) <= 1e-4 * own)


@pytest.mark.parametrize("value", [-1e4, -1e7, -1e30])
def test_winograd_with_an_outlier_that_cancels_across_channels(each_tile, value):
    x, weight = sample((1, 16, 12, 12)), sample((16, 16, 3, 3), seed=1)
    x[0, :, 5, 5] = value
    assert_each_output_is_exact(x, weight - weight.mean(1, keepdims=True), padding=1, algorithm="winograd")


def test_winograd_with_an_outlier_beside_a_channel_in_other_units(each_tile):
    x, weight = sample((1, 16, 12, 12)), sample((16, 16, 3, 3), seed=1)
    x[:, 0], weight[:, 0], x[0, 1, 5, 5] = x[:, 0] * 1e8, weight[:, 0] / 1e8, 1e6
    assert_each_output_is_exact(x, weight, padding=1, algorithm="winograd")


@pytest.mark.parametrize("channels", [slice(1), slice(None)])
def test_winograd_with_huge_weights_that_meet_zeros(each_tile, channels):
    x, weight = np.maximum(sample((1, 16, 12, 12)), 0), sample((16, 16, 3, 3), seed=1)
    weight[::2, channels, 0, 0] = 1e5
    assert_each_output_is_exact(x, weight, padding=1, algorithm="winograd")


def test_winograd_keeps_ordinary_activations_and_pruned_weights_on_its_own_path():
    """Only the transforms round whole numbers, so a tile that is exact was convolved directly."""
    rng = np.random.default_rng(0)
    x = np.maximum(rng.integers(-99, 99, (1, 32, 9, 9)), 0).astype(np.float32)
    weight = (rng.integers(-99, 99, (16, 32, 5, 5)) * (rng.random((16, 32, 5, 5)) < 0.3)).astype(np.float32)
    weight[..., 4, :] = 0
    call = Call("conv2d", x, weight, padding=2, algorithm="winograd")
    assert np.all((call.apply(wo.conv2d).numpy() != call.expected()).mean(1) > 0.3)


@pytest.mark.parametrize("value", [1e8, np.inf])
def test_the_default_convolution_where_that_is_winograd(value):
    x, weight = np.ones((1, 128, 28, 28), np.float32), np.ones((128, 128, 3, 3), np.float32)
    x[0, 0, 9, 9] = value
    with wo.use(checked_device(parallel_threads=1024)) as device:
        launches = lower(Call("conv2d", x, weight, padding=1), device.capabilities)[1]
        assert "winograd" in [launch.shader.label for launch in launches]
        assert_each_output_is_exact(x, weight, padding=1)


@pytest.mark.parametrize(("channels", "outputs", "groups"), [(6, 8, 1), (6, 5, 1), (3, 1, 1), (4, 1, 4), (4, 2, 4)])
@pytest.mark.parametrize("kernel", [3, 4])
def test_an_infinite_weight_of_a_transposed_convolution_lands_only_where_an_input_puts_it(
    channels, outputs, groups, kernel
):
    x, weight = np.abs(sample((2, channels, 5, 6))) + 1, sample((channels, outputs, kernel, kernel), seed=1)
    weight[1, -1, 0, 0] = np.inf
    x[1, 0, 2, 2] = np.nan
    check(Call("conv_transpose2d", x, weight, stride=2, groups=groups))


@pytest.mark.parametrize("rows", [1, 3, 70])
def test_an_infinite_input_of_a_quantised_product_keeps_its_sign(rows):
    x, weight = sample((rows, 100)), wo.quantize(sample((20, 100), seed=1), 4)
    x[0, 99] = np.inf
    assert_close(wo.linear(x, weight), Call("linear", x, weight.dequantize().numpy()).expected())


@pytest.fixture(params=["fused", "in steps"])
def each_attention_kernel(request, monkeypatch):
    choose = Builder.choose

    def forced(builder, name, candidates):
        if name == "attention":
            candidates = [each for each in candidates if (each is None) == (request.param == "in steps")]
        return choose(builder, name, candidates)

    monkeypatch.setattr(Builder, "choose", forced)
    wo.current_device().lowered.clear()
    yield
    wo.current_device().lowered.clear()


def spoiled_attention():
    """Keys 5 and 38 are not finite. Query 1 may see one of them, query 2 nothing, and the others neither."""
    query, key, value = (sample((2, 40, 8), seed=seed) for seed in range(3))
    key[0, 5, 1], key[1, 38, 2] = np.nan, np.inf
    keep = np.ones((40, 40), bool)
    keep[:, [5, 38]], keep[1, 5], keep[2] = False, True, False
    return query, key, value, keep


def test_a_bool_or_causal_mask_hides_a_nan_and_an_added_one_does_not(each_attention_kernel):
    query, key, value, keep = spoiled_attention()
    for options in ({"attn_mask": keep}, {"is_causal": True}, {"attn_mask": np.where(keep, 0, -np.inf).astype("f")}):
        check(Call("scaled_dot_product_attention", query, key, value, **options))


@pytest.mark.parametrize("zero_rows", ["none", "masked", "nan"])
def test_masked_attention_is_the_plain_formula(each_attention_kernel, zero_rows):
    query, key, value, keep = spoiled_attention()
    bias = sample((40,), seed=3)
    for fill in map(np.float32, (-np.inf, np.finfo(np.float32).min, -2)):
        with np.errstate(invalid="ignore"):
            scores = np.where(keep, query.astype(float) @ key.swapaxes(1, 2) / 2 + bias, fill)
        weights = DEFINITIONS["softmax"](scores)
        if zero_rows != "none":
            weights[np.isnan(weights[..., 0]) if zero_rows == "nan" else (scores == -np.inf).all(-1)] = 0
        result = masked_attention(query, key, value, bias, keep=keep, fill=fill, scale=0.5, zero_rows=zero_rows)
        assert_close(result, weights @ value)
