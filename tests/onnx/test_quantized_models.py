import ml_dtypes
import numpy as np
import pytest

import wgpuops as wo
from support.onnx_models import assert_matches_runtime, i64, model_of, normal, one_node
from wgpuops.graph import plan, trace
from wgpuops.runtime import Capabilities

INPUTS, OUTPUTS = 256, 128


def whole(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)


def scales(*shape):
    return np.asarray(np.abs(normal(*shape)) / 50 + 0.01, np.float32)


def resident_bytes(model, inputs):
    planned = plan(trace(wo.load_onnx(model), **inputs), Capabilities())
    return sum(planned.sizes[slot] for slot in planned.resident)


def assert_stays_quantized(model, inputs, bits):
    assert_matches_runtime(model, inputs)
    # Three more bits for each weight leave room for the scales and offsets.
    assert 0 < resident_bytes(model, inputs) <= INPUTS * OUTPUTS * (bits + 3) / 8


@pytest.mark.parametrize(
    ("dtype", "bits", "shape", "attributes"),
    [
        (np.int8, 8, (), ""),
        (np.uint8, 8, (OUTPUTS,), "<axis = 1>"),
        (ml_dtypes.int4, 4, (INPUTS // 32, OUTPUTS), "<axis = 0, block_size = 32>"),
        (ml_dtypes.uint4, 4, (3, OUTPUTS), "<axis = -2, block_size = 96>"),
    ],
)
def test_a_dequantized_weight_of_a_product(dtype, bits, shape, attributes):
    inputs, constants = {"x": normal(2, 3, INPUTS)}, {"q": whole(dtype, INPUTS, OUTPUTS), "s": scales(*shape)}
    text = f"w = DequantizeLinear {attributes} (q, s, z) y = MatMul(x, w)"
    assert_stays_quantized(model_of(text, inputs, constants | {"z": whole(dtype, *shape)}), inputs, bits)


@pytest.mark.parametrize(
    ("x", "tail", "text"),
    [
        (normal(3, INPUTS), (), "y = Gemm <transB = 1, alpha = 2.0, beta = 0.5> (x, w, b)"),
        (normal(3, INPUTS), (), "t = Transpose(w) y = MatMul(x, t)"),
        (normal(1, INPUTS, 3, 4), (1, 1), "y = Conv <strides = [2, 1]> (x, w, b)"),
        (i64([5, -1], [0, 5]), (), "y = Gather(w, x)"),
    ],
)
def test_other_readers_of_a_weight_with_a_scale_for_each_row(x, tail, text):
    constants = {"q": whole(np.int8, OUTPUTS, INPUTS, *tail), "s": scales(OUTPUTS), "b": normal(OUTPUTS)}
    model = model_of(f"w = DequantizeLinear <axis = 0> (q, s) {text}", {"x": x}, constants)
    assert_stays_quantized(model, {"x": x}, 8)


def test_a_larger_kernel_is_dequantized_once():
    inputs, constants = {"x": normal(1, 4, 5, 5)}, {"q": whole(ml_dtypes.int4, 2, 4, 3, 3), "s": scales(2)}
    assert_matches_runtime(model_of("w = DequantizeLinear <axis = 0> (q, s) y = Conv(x, w)", inputs, constants), inputs)


@pytest.mark.parametrize(
    ("bits", "depth", "zeros"), [(4, INPUTS, None), (4, 80, "packed"), (4, 96, "float"), (8, INPUTS, "packed")]
)
def test_matmul_n_bits(bits, depth, zeros):
    x, blocks = normal(3, depth), -(-depth // 32)
    points = {"packed": whole(np.uint8, OUTPUTS, -(-blocks * bits // 8)), "float": normal(OUTPUTS, blocks) + 8}
    weights = (
        whole(np.uint8, OUTPUTS, blocks, 4 * bits),
        scales(OUTPUTS, blocks),
        points.get(zeros),
        None,
        normal(OUTPUTS),
    )
    model = one_node("com.microsoft.MatMulNBits", x, *weights, K=depth, N=OUTPUTS, bits=bits, block_size=32)
    assert_stays_quantized(model, {"x": x}, bits)


def test_dynamic_quantization():
    # Quarter steps of the scale, so that no value lies on a tie.
    steps = np.random.default_rng(0).integers(-99, 154, (4, INPUTS)) + 0.25
    steps[0, :2] = -100, 155
    inputs = {"x": (steps / 64).astype(np.float32)}
    text = """a, s, z = DynamicQuantizeLinear(x) p = MatMulInteger(a, q, z, qz) f = Cast <to = 1> (p)
        both = Mul(s, qs) y = Mul(f, both)"""
    constants = {"q": whole(np.uint8, INPUTS, OUTPUTS), "qz": whole(np.uint8, OUTPUTS), "qs": scales(OUTPUTS)}
    assert_stays_quantized(model_of(text, inputs, constants), inputs, 8)


@pytest.mark.parametrize("channels", [3, 600])
def test_an_integer_convolution_is_exact_past_float32(channels):
    x, weight = whole(np.uint8, 1, channels, 4, 4) | 128, whole(np.uint8, 2, channels, 3, 3) // 4
    model = one_node("ConvInteger", x, weight, np.uint8(1), np.uint8(250), pads=[1, 1, 0, 0])
    assert_matches_runtime(model, {"x": x})


def test_blocks_of_a_vector_share_a_scale():
    x = np.arange(10, 90, 10, dtype=np.int8)
    model = one_node("DequantizeLinear", x, np.float32([0.5, 2]), np.int8([0, 10]), axis=0, block_size=4)
    assert wo.load_onnx(model)(x)[0].tolist() == [5, 10, 15, 20, 80, 100, 120, 140]


def test_packed_weights_of_the_wrong_size_are_refused_at_load():
    weights = whole(np.uint8, 4, 1, 16), scales(4, 1)
    with pytest.raises(ValueError, match="do not make 4 rows of 64 4-bit values"):
        wo.load_onnx(one_node("com.microsoft.MatMulNBits", normal(1, 64), *weights, K=64, N=4, block_size=32))
