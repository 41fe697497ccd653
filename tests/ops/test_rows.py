"""Softmax, the norms and attention."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wgpuops as wo
from support import strategies
from support.calls import FLOATS, Call, f32, sample
from support.running import check, check_drawn

ATTENTION = "scaled_dot_product_attention"


@pytest.mark.parametrize("family", [strategies.softmaxes, strategies.norms, strategies.attentions])
@given(data=st.data())
def test_any_shape_and_layout(family, data):
    check_drawn(data, family())


@pytest.mark.parametrize("width", [1, 31, 32, 33, 768, 4099, 150_001])
@pytest.mark.parametrize("op", ["softmax", "log_softmax", "layer_norm", "rms_norm"])
def test_row_widths(op, width, rng):
    x = rng.standard_normal((3, width), np.float32)
    check(Call(op, x, (width,)) if op.endswith("norm") else Call(op, x))


@pytest.mark.parametrize("op", ["softmax", "log_softmax"])
@pytest.mark.parametrize("width", [8, 40_000])
@pytest.mark.parametrize("dim", [0, 1])
def test_softmax_with_masks_and_huge_logits(op, width, dim):
    x = sample((7, width))
    x[0, : width - 2], x[1, 1::2], x[2], x[3, -1] = -np.inf, -np.inf, -np.inf, np.nan
    x[4] += 10_000
    x[5] -= 10_000
    x[6, 3] = np.inf
    check(Call(op, x if dim else x.T.copy(), dim))


def test_softmax_with_the_lowest_float_as_a_mask():
    lowest = np.finfo(np.float32).min
    check(Call("softmax", f32([lowest, 0, 1], [lowest] * 3)))


@pytest.mark.parametrize("width", [7, 1000, 50_001])
def test_layer_norm_survives_a_large_mean(width):
    check(Call("layer_norm", sample((3, width)) + 10_000, (width,)))


@pytest.mark.parametrize("width", [1000, 50_001])
def test_layer_norm_survives_an_outlier_in_front(width):
    x = sample((3, width))
    x[:, 0] = 3000
    check(Call("layer_norm", x, (width,)))


def test_layer_norm_of_a_constant_row_is_its_bias():
    check(Call("layer_norm", np.full((2, 100), 1234.567, np.float32), 100, None, sample((100,))))


def test_batch_norm_survives_a_large_mean():
    check(Call("batch_norm", sample((4, 3, 5)) + 10_000, f32(10_000, 10_001, 9999), f32(0.3, 0.7, 1.1)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("queries", "keys"), [(1, 3000), (197, 197), (300, 70)])
def test_attention_at_the_sizes_of_models(queries, keys, dtype):
    operands = (sample((2, length, 64), dtype, seed) for seed, length in enumerate((queries, keys, keys)))
    check(Call(ATTENTION, *operands, is_causal=queries > 1))


@pytest.mark.parametrize("additive", [False, True])
def test_a_query_that_may_attend_to_nothing_gives_zeros(additive):
    mask = np.tri(70, 70, -1, dtype=bool)[:, ::-1]
    mask = np.where(mask, 0, -np.inf).astype(np.float32) if additive else mask
    check(Call(ATTENTION, *(sample((2, 70, 16), seed=seed) for seed in range(3)), attn_mask=mask))


@pytest.mark.parametrize("length", [3, 70])
def test_attention_keeps_nan_in_its_query_and_takes_the_lowest_float_as_a_mask(length):
    query, key, value = (sample((2, length, 16), seed=seed) for seed in range(3))
    query[0, 1, 5] = np.nan
    mask = np.where(np.tri(length, length, -1), 0, np.finfo(np.float32).min).astype(np.float32)
    check(Call(ATTENTION, query, key, value, attn_mask=mask))


@pytest.mark.parametrize("op", ["layer_norm", "rms_norm"])
@pytest.mark.parametrize("width", [8, 50_001])
def test_nan_and_infinity_stay_in_their_row_of_a_norm(op, width):
    x = sample((3, width))
    x[0, 5], x[1, 2] = np.nan, np.inf
    check(Call(op, x, (width,)))


def test_attention_with_shared_key_heads():
    query, key, value = sample((2, 6, 5, 16)), sample((2, 2, 9, 16)), sample((2, 2, 9, 16), seed=1)
    check(Call(ATTENTION, query, key, value, enable_gqa=True))
    check(Call(ATTENTION, query, key[:, :1], value[:, :1]))


def test_float16_attention_scores_may_pass_the_float16_range():
    x = sample((5, 64), np.float16) * 200
    check(Call(ATTENTION, x, x, x))


def test_a_log_probability_close_to_zero_keeps_its_digits():
    assert wo.log_softmax(np.float32([0, -18, -18]))[0].item() == pytest.approx(-2 * np.exp(-18), rel=1e-5, abs=0)
