"""Whole networks against ONNX Runtime on the CPU."""

import importlib.util
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import wgpuops as wo
from support.backends import ROOT, missing, require_module
from support.onnx_models import IR_VERSION, assert_matches_runtime, assert_near, i64, runtime_results
from tools.benchmark.contenders.trial import onnx_inputs, onnx_path

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
LARGE = ["bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50", "shufflenet", "vgg19", "zfnet512"]


def with_random_weights(model):
    """The file fills each weight with one number, and ends in a softmax; both would hide errors."""
    graph, rng = model.graph, np.random.default_rng(0)
    shapes = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    for node in graph.node:
        if node.op_type == "ConstantOfShape":
            shape = shapes[node.input[0]].tolist()
            values = rng.random(shape, np.float32)
            # Vectors, among them variances, are near 1. Matrices keep a signal's size.
            inputs = math.prod(shape[1:])
            values = values / 2 + 0.75 if len(shape) == 1 else (values - 0.5) * math.sqrt(24 / inputs)
            graph.initializer.append(numpy_helper.from_array(values, node.output[0]))
    last = nodes.pop().input[0] if nodes[-1].op_type == "Softmax" else graph.output[0].name
    inputs = [each for each in graph.input if each.name not in shapes]
    outputs = [helper.make_empty_tensor_value_info(last)]
    rebuilt = helper.make_graph(nodes, graph.name, inputs, outputs, graph.initializer)
    return helper.make_model(rebuilt, opset_imports=model.opset_import, ir_version=IR_VERSION)


@pytest.mark.parametrize("name", ["squeezenet", *(pytest.param(name, marks=pytest.mark.slow) for name in LARGE)])
def test_onnxs_light_models(name):
    proto = with_random_weights(onnx.load(LIGHT / f"light_{name}.onnx"))
    model = wo.load_onnx(proto)
    inputs = model.example_inputs()
    (expected,), (other,) = (runtime_results(proto, {key: x * sign for key, x in inputs.items()}) for sign in (1, -1))
    error, largest = np.abs(model(**inputs)[0].numpy() - expected).max(), np.abs(expected).max()
    assert error <= 1e-4 * largest
    # The result depends on the image by far more than the error.
    assert np.abs(other - expected).max() > 100 * error


def downloaded(repository, file):
    hub = require_module("huggingface_hub")
    try:
        return hub.hf_hub_download(repository, file)
    except OSError as error:
        missing(f"cannot download {repository}: {error}")


def minilm(file):
    return downloaded("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")


@pytest.mark.slow
def test_piper_whose_length_depends_on_what_it_says():
    path = downloaded("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    inputs = {"input": i64([1, 0, 20, 0, 59, 0, 24, 0, 2]), "input_lengths": i64(9), "scales": np.float32([0, 1, 0])}
    assert_near(wo.load_onnx(path)(**inputs)[0], runtime_results(path, inputs)[0], 2e-4)


def padded_batch(lengths):
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    ids = np.random.default_rng(lengths).integers(1000, 30_000, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


@pytest.mark.slow
def test_minilm_on_padded_batches():
    path = minilm("model.onnx")
    model = wo.load_onnx(path)
    for lengths in ([1], [7, 3, 0], [20, 33], [128]):
        inputs = padded_batch(lengths)
        np.testing.assert_allclose(model(**inputs)[0], runtime_results(path, inputs)[0], rtol=0, atol=1e-4)


@pytest.mark.slow
def test_minilm_quantized_to_8_bits():
    path, inputs = minilm("model_quantized.onnx"), padded_batch([12, 5])
    actual, expected = wo.load_onnx(path)(**inputs)[0].numpy(), runtime_results(path, inputs)[0]
    # Activations are rounded to 8 bits at each layer, where a last bit can tip them. Quantising itself costs more.
    unquantized = runtime_results(minilm("model.onnx"), inputs)[0]
    assert np.linalg.norm(actual - expected) < np.linalg.norm(unquantized - expected) / 2


@pytest.mark.slow
@pytest.mark.parametrize(("name", "attentions"), [("ResNet-50", 0), ("ViT-base", 12)])
def test_exports_of_pytorch(name, attentions, tmp_path):
    if importlib.util.find_spec("timm") is None:
        missing("the Python module timm is not installed")
    # Importing Triton, as timm does, crashes a process in which OpenGL has loaded Mesa's LLVM.
    script = f"import sys, pathlib, tools.benchmark.onnx_models as m; m.export({name!r}, pathlib.Path(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", script, tmp_path], cwd=ROOT, check=True)
    names = assert_matches_runtime(onnx_path(name, tmp_path), onnx_inputs(name))
    assert names.count("scaled_dot_product_attention") == names.count("gelu") == attentions
