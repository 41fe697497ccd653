"""Small ONNX models written as text, and ONNX Runtime as their oracle."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import wgpuops as wo
from wgpuops.graph import trace

# The newest that every supported ONNX Runtime reads.
IR_VERSION = 10
# Older than the extra asks for. It answers differently for Resize with align_corners, and for one AveragePool.
IS_OLD_ONNX = np.lib.NumpyVersion(onnx.__version__) < "1.24.0"


def _port(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def model_of(nodes, inputs, constants=None, opset=21, outputs="y"):
    """`nodes` is ONNX's text syntax or a list of nodes; `inputs` and `constants` map names to arrays."""
    if isinstance(nodes, str):
        nodes = onnx.parser.parse_graph(f"g () => () {{ {nodes} }}").node
    graph = helper.make_graph(
        nodes,
        "test",
        [_port(name, array) for name, array in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def one_node(op, x, *constants, opset=21, **attributes):
    """A model of input x. Constants that are None are omitted, and so are such attributes."""
    named = {f"c{index}": each for index, each in enumerate(constants) if each is not None}
    names = [f"c{index}" * (each is not None) for index, each in enumerate(constants)]
    domain, _, op = op.rpartition(".")
    return model_of([helper.make_node(op, ["x", *names], ["y"], domain=domain, **attributes)], {"x": x}, named, opset)


def runtime_session(model, save_to=None):
    """With no rewriting, so that each node means what the standard says, unless it is to save the rewritten model."""
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED if save_to else levels.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.optimized_model_filepath = str(save_to or "")
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def runtime_results(model, inputs):
    return runtime_session(model).run(None, inputs)


def assert_near(actual, expected, tolerance=1e-5):
    """Relative to the largest expected value."""
    actual = np.asarray(actual)
    assert (actual.shape, actual.dtype.kind) == (expected.shape, expected.dtype.kind)
    largest = np.abs(expected.astype(np.float64)).max(initial=0, where=np.isfinite(expected))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest * (expected.dtype.kind == "f"))


def assert_matches_runtime(model, inputs, tolerance=1e-5):
    """Gives the names of the library's ops that the model became."""
    loaded = wo.load_onnx(model)
    for actual, expected in zip(loaded(**inputs), runtime_results(model, inputs), strict=True):
        assert_near(actual, expected, tolerance)
    return [node.op.name for node in trace(loaded, **inputs).nodes]


def node_model(op, inputs, outputs="y", opset=21, **attributes):
    """A model of one node, and its inputs by name. An input that is None is left out."""
    named = {f"x{place}": each for place, each in enumerate(inputs) if each is not None}
    names = [f"x{place}" * (each is not None) for place, each in enumerate(inputs)]
    domain, _, op = op.rpartition(".")
    node = helper.make_node(op, names, outputs.split(" "), domain=domain, **attributes)
    return model_of([node], named, opset=opset, outputs=outputs), named


def check(op, inputs, outputs="y", tolerance=1e-5, opset=21, **attributes):
    proto, named = node_model(op, inputs, outputs, opset, **attributes)
    results = [each.numpy() for each in wo.load_onnx(proto)(**named)]
    for actual, expected in zip(results, runtime_results(proto, named), strict=True):
        assert_near(actual, expected, tolerance)


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def i64(*values):
    return np.array(values, np.int64)
