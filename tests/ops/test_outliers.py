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


def test_winograd_with_an_infinite_weight_and_with_a_blank_region():
    x, weight = sample((1, 16, 12, 12)), sample((16, 16, 3, 3), seed=1)
    x[..., 5:] = 0
    assert_each_output_is_exact(x, weight, padding=1, algorithm="winograd")
    weight[3, 2, 0, 1] = np.inf
    assert_each_output_is_exact(x, weight, padding=1, algorithm="winograd")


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
