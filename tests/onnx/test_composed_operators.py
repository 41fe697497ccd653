"""Recurrent layers, transforms, scatters, detectors' operators and ONNX Runtime's own, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

import wgpuops as wo
from support.onnx_models import assert_matches_runtime, assert_near, i64, model_of, normal, one_node, runtime_results


def check(op, inputs, outputs="y", tolerance=1e-5, opset=21, **attributes):
    """An input that is None is left out."""
    named = {f"x{place}": each for place, each in enumerate(inputs) if each is not None}
    names = [f"x{place}" * (each is not None) for place, each in enumerate(inputs)]
    domain, _, op = op.rpartition(".")
    node = helper.make_node(op, names, outputs.split(" "), domain=domain, **attributes)
    proto = model_of([node], named, opset=opset, outputs=outputs)
    results = [each.numpy() for each in wo.load_onnx(proto)(**named)]
    for actual, expected in zip(results, runtime_results(proto, named), strict=True):
        assert_near(actual, expected, tolerance)


@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("RNN", 1, {"activations": ["Tanh", "Relu"]}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1, "clip": 0.8}),
        ("LSTM", 4, {}),
        ("LSTM", 4, {"input_forget": 1}),
        (
            "LSTM",
            4,
            {
                "activations": ["HardSigmoid", "Softsign", "Tanh"] * 2,
                "activation_alpha": [0.3, 0.1],
                "activation_beta": [0.4, 0.6],
            },
        ),
    ],
)
def test_recurrent_layers_in_both_directions_over_ragged_lengths(op, gates, attributes):
    weights = [normal(2, 4 * gates, 5), normal(2, 4 * gates, 4) / 2, normal(2, 8 * gates)]
    inputs = [normal(4, 3, 5), *weights, np.int32([4, 2, 0]), normal(2, 3, 4)]
    inputs += [normal(2, 3, 4, seed=1), normal(2, 12)] * (op == "LSTM")
    check(op, inputs, "y h c" if op == "LSTM" else "y h", hidden_size=4, direction="bidirectional", **attributes)


@pytest.mark.parametrize("length", [4, -1])
def test_a_sequence_length_out_of_range_raises(length):
    inputs = [normal(3, 2, 5), normal(1, 2, 5), normal(1, 2, 2), normal(1, 4), np.int32([3, length])]
    with pytest.raises(IndexError, match=f"sequence length {length} is out of range"):
        check("RNN", inputs, "y h", hidden_size=2)


@pytest.mark.parametrize("threshold", [1.5, -0.5])
def test_an_overlap_threshold_out_of_range_raises(threshold):
    inputs = [normal(1, 3, 4), normal(1, 1, 3), i64(2), np.float32([threshold])]
    with pytest.raises(ValueError, match="iou_threshold must be from 0 to 1"):
        check("NonMaxSuppression", inputs)


@pytest.mark.parametrize(("length", "parts", "inverse"), [(7, 1, 0), (600, 2, 0), (1031, 1, 0), (4096, 2, 1)])
def test_dft(length, parts, inverse):
    x = normal(2, length, parts)
    result = (np.fft.ifft if inverse else np.fft.fft)(x @ np.array([1, 1j][:parts]))
    assert_near(wo.load_onnx(one_node("DFT", x, inverse=inverse))(x)[0], np.stack([result.real, result.imag], -1))


@pytest.mark.parametrize("length", [20, 1024])
def test_stft(length):
    check("STFT", [normal(2, 3000, 1), np.array(length // 4), normal(length)], tolerance=1e-4)


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatters_combine_repeated_indices(reduction):
    check("ScatterElements", [normal(3, 4), i64([1, 1, -3], [0, 3, 3]), normal(2, 3)], axis=1, reduction=reduction)
    check("ScatterND", [normal(3, 4), i64([1], [-2], [0]), normal(3, 4, seed=1)], reduction=reduction)


@pytest.mark.parametrize("reduction", ["none", "add", "mul"])
def test_a_scatter_out_of_range_names_its_node(reduction):
    inputs = {"x": normal(2, 3), "at": i64([3], [0])}
    model = model_of(
        f'[culprit] y = ScatterElements <axis = 1, reduction = "{reduction}"> (x, at, u)', inputs, {"u": normal(2, 1)}
    )
    with pytest.raises(IndexError, match=r"node 'culprit': .*index 3 is out of range"):
        wo.load_onnx(model)(**inputs)[0].numpy()


@pytest.mark.parametrize(("centred", "least"), [(0, None), (1, 0.3), (0, 9.0)])
def test_suppression_in_many_images_and_classes(centred, least):
    settings = [i64(20), np.float32([0.3]), None if least is None else np.float32([least])]
    boxes = np.abs(normal(2, 300, 4)) if centred else normal(2, 300, 4)
    check("NonMaxSuppression", [boxes, normal(2, 3, 300), *settings], center_point_box=centred)


def test_volumes():
    x, weight, geometry = (
        normal(1, 2, 4, 5, 3),
        normal(2, 2, 2, 3, 2),
        {"strides": [2, 1, 2], "pads": [0, 1, 1, 1, 0, 1]},
    )
    check("Conv", [x, weight, normal(2)], **geometry)
    check("ConvTranspose", [x, weight, normal(2)], output_padding=[1, 0, 0], **geometry)


def test_quantised_convolution_by_channel():
    rng = np.random.default_rng(0)
    x, weight = rng.integers(256, size=(1, 3, 6, 6), dtype=np.uint8), rng.integers(-60, 60, (4, 3, 3, 3), np.int8)
    scales = [np.float32(0.5), np.uint8(100), weight, np.float32([1, 2, 4, 8]) / 64, np.zeros(4, np.int8)]
    model = one_node("QLinearConv", x, *scales, np.float32(8), np.uint8(120), np.int32([5, -900, 0, 77]), pads=[1] * 4)
    assert_matches_runtime(model, {"x": x})


def test_norms_from_before_the_standard_had_them():
    for op in ("LayerNormalization", "SimplifiedLayerNormalization"):
        check(op, [normal(2, 4), normal(4)], opset=14)


@pytest.mark.parametrize("op", ["Gelu", "BiasGelu", "FastGelu", "QuickGelu"])
def test_onnx_runtimes_gelus(op):
    check(f"com.microsoft.{op}", [normal(2, 4), *[normal(4)] * (op in ("BiasGelu", "FastGelu"))])


def test_onnx_runtimes_norms_of_a_sum():
    inputs = [normal(1, 2, 8), normal(1, 2, 8, seed=1), normal(8), normal(8, seed=1)]
    check("com.microsoft.SkipLayerNormalization", [*inputs, normal(8, seed=2)], "y   sum", epsilon=1e-5)
    check("com.microsoft.SkipSimplifiedLayerNormalization", inputs, "y   sum", epsilon=1e-5)


@pytest.mark.parametrize("positions", [i64(2), i64([0, 4, 2])])
def test_onnx_runtimes_rotary_embedding(positions):
    check("com.microsoft.RotaryEmbedding", [normal(1, 3, 16), positions, normal(6, 4), normal(6, 4, seed=1)])


@pytest.mark.parametrize("attributes", [{}, {"do_rotary": 1, "softcap": 3.0}, {"local_window_size": 2, "scale": 0.5}])
@pytest.mark.parametrize(("past", "new", "packed"), [(0, 3, False), (4, 1, True), (4, 2, False)])
def test_grouped_query_attention_with_a_cache(past, new, packed, attributes):
    parts = [normal(1, new, 64), normal(1, new, 32), normal(1, new, 32, seed=1)]
    parts = [np.concatenate(parts, 2), None, None] if packed else parts
    inputs = [*parts, normal(1, 2, past, 16), normal(1, 2, past, 16, seed=1), np.int32([past + new - 1])]
    inputs += [np.array(past + new, np.int32), *[normal(9, 8), normal(9, 8, seed=1)] * ("do_rotary" in attributes)]
    check("com.microsoft.GroupQueryAttention", inputs, "y k v", 1e-4, num_heads=4, kv_num_heads=2, **attributes)
