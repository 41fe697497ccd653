import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wgpuops as wo
from support import strategies
from support.calls import FLOATS, Call, assert_close, f32, sample
from support.running import layouts, place
from wgpuops.reference import DEFINITIONS
from wgpuops.runtime.selection import reopen

dequantize = DEFINITIONS["dequantize"]


@st.composite
def wrapped_weights(draw):
    """The arguments of wo.Quantized."""
    bits, block_size = draw(st.sampled_from([8, 4])), draw(st.sampled_from([32, 4, 3, 16, 64]))
    outputs, inputs = draw(strategies.lengths), draw(strategies.lengths)
    per_block = strategies.tensors((outputs, -(-inputs // block_size)), np.float32)
    values = draw(strategies.tensors((outputs, inputs), np.int8)) >> (8 - bits)
    return values, draw(per_block) / 64, draw(strategies.optional(per_block)), bits, block_size


@given(wrapped_weights(), st.sampled_from([(1,), (5,), (), (2, 33)]), strategies.floats, layouts)
def test_linear_with_wrapped_integers(parts, batch, dtype, layout):
    *arrays, bits, block_size = parts
    weight, expected = (
        wo.Quantized(*arrays, bits=bits, block_size=block_size),
        dequantize(*arrays, block_size=block_size),
    )
    x, bias = sample((*batch, expected.shape[1]), dtype), sample(expected.shape[:1], dtype)
    assert_close(weight.dequantize(), expected)
    result = wo.linear(place(x, layout), weight, bias)
    assert result.dtype == dtype
    assert_close(result, Call("linear", x, expected, bias).expected())


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("shape", [(6, 64), (5, 45), (3, 32, 1, 1)])
def test_quantize_moves_a_weight_by_half_a_step_at_most(bits, shape, rng):
    w = rng.standard_normal(shape, np.float32)
    w[0], w[1] = 0, 2.5
    restored = wo.quantize(w, bits).dequantize().numpy()
    assert_close(restored, DEFINITIONS["quantize"](w, bits))
    assert np.abs(restored - w).max() <= np.ptp(w[2:]) / (2**bits - 1) / 2


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("dtype", FLOATS)
def test_one_row_against_a_wide_weight(bits, dtype):
    x, weight = sample((1, 4096), dtype), wo.quantize(sample((70, 4096)), bits)
    assert_close(wo.linear(x, weight), Call("linear", x, weight.dequantize().numpy()).expected())


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize(("layout", "options"), [("channels last", {}), ("dense", {"stride": 2, "padding": 1})])
def test_1x1_convolution(bits, layout, options):
    x, weight, bias = sample((2, 40, 5, 7)), wo.quantize(sample((10, 40, 1, 1)), bits), sample((10,))
    expected = Call("conv2d", x, weight.dequantize().numpy(), bias, **options).expected()
    assert_close(wo.conv2d(place(x, layout), weight, bias, **options), expected)


def test_a_convolution_in_groups_dequantises_once_on_the_device_of_its_input(monkeypatch):
    x, weight = sample((1, 8, 3, 3)), wo.quantize(sample((6, 4, 1, 1)))
    expected = Call("conv2d", x, weight.dequantize().numpy(), groups=2).expected()
    assert_close(wo.compile(wo.conv2d)(x, weight, groups=2), expected)
    elsewhere = wo.array(x, device=reopen(wo.current_device()))
    for _ in range(2):
        assert_close(wo.conv2d(elsewhere, weight, groups=2), expected)
        monkeypatch.setattr("wgpuops.ops.quantized.decode", None)


def test_scales_are_looked_up_by_block():
    """https://github.com/microsoft/onnxruntime/issues/32730"""
    scales, zero_points = f32([0.5, 2]), f32([0, 10])
    weight = wo.Quantized(np.arange(10, 90, 10, np.int8)[None], scales, -zero_points * scales)
    assert weight.dequantize().tolist() == [[5, 10, 15, 20, 80, 100, 120, 140]]


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("symmetric", [False, True])
def test_float16_scales_cost_no_accuracy_beyond_their_step(bits, symmetric):
    w = sample((20, 64)) * np.logspace(-7, 3, 20, dtype=np.float32)[:, None]
    w[3] = 0
    weight = wo.quantize(w, bits, 64, symmetric=symmetric, scale_dtype=np.float16)
    restored = weight.dequantize().numpy()
    assert weight.nbytes == 32 * (8 * bits + (2 if symmetric else 4))
    # A symmetric block's other extreme may be a whole step past the last value.
    steps = 2 * np.abs(w).max(1) / 2**bits if symmetric else np.ptp(w, axis=1) / (2**bits - 1) / 2
    assert np.all(np.abs(restored - w).max(1) <= 1.3 * steps + 2.0**-24)
    for x in (sample((1, 64)), sample((70, 64))):
        assert_close(wo.linear(x, weight), Call("linear", x, restored).expected())
    with pytest.raises(ValueError, match="too large for float16 scales"):
        wo.quantize(w * 1e6, bits, symmetric=symmetric, scale_dtype=np.float16)
