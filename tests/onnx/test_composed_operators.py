"""Recurrent layers, transforms, scatters and detectors' operators, against ONNX Runtime."""

import numpy as np
import pytest

import wgpuops as wo
from support.onnx_models import assert_matches_runtime, assert_near, check, i64, model_of, normal, one_node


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
