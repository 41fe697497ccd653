"""A listing as an ONNX model, for the peers that read those."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tools.benchmark.contenders.trial import Unsupported
from tools.benchmark.listing import Listing
from tools.benchmark.row import Tensor

OPSET, IR_VERSION = 21, 10
# The opset that brought RMSNormalization. Other ops keep to the one that ORT's WebGPU covers best.
LATER_OPSET = 23
TO_CHANNELS_LAST, TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)

SAME_NAME = """add abs sqrt reciprocal exp log sin cos tan sinh cosh tanh ceil floor round sign erf relu sigmoid
    softplus gelu equal less greater where"""
PLAIN = {
    **{op: op.title() for op in SAME_NAME.split()},
    **{f"arc{op}": f"A{op}" for op in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{"subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "minimum": "Min", "maximum": "Max"},
    **{"less_equal": "LessOrEqual", "greater_equal": "GreaterOrEqual", "negative": "Neg", "isnan": "IsNaN"},
    **{"leaky_relu": "LeakyRelu", "hardswish": "HardSwish", "matmul": "MatMul"},
}
REDUCTIONS = ("sum", "mean", "min", "max", "prod")


class Graph:
    """Each public method but `node` and `op` is the op of that name, as far as the rows use it."""

    def __init__(self, example: Tensor) -> None:
        self.dtype, self.width = example.dtype, example.shape[-1]
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[int, tuple[Any, onnx.TensorProto]] = {}
        self.opset = OPSET

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        if id(value) not in self.constants:
            array = np.asarray(value, self.dtype) if isinstance(value, int | float) else np.asarray(value)
            self.constants[id(value)] = value, numpy_helper.from_array(array, f"constant{len(self.constants)}")
        return str(self.constants[id(value)][1].name)

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [self._name(value) for value in inputs], [output], **attributes))
        return output

    def op(self, name: str) -> Callable[..., str]:
        if name in PLAIN:
            return partial(self.node, PLAIN[name])
        if name in REDUCTIONS:
            return lambda x, axis: self.node(f"Reduce{name.title()}", x, np.atleast_1d(axis), keepdims=0)
        if not hasattr(self, name):
            raise Unsupported(name)
        method: Callable[..., str] = getattr(self, name)
        return method

    def square(self, x: str) -> str:
        return self.node("Mul", x, x)

    def silu(self, x: str) -> str:
        return self.node("Mul", x, self.node("Sigmoid", x))

    def clip(self, x: str, min: float, max: float) -> str:
        return self.node("Clip", x, min, max)

    def relu6(self, x: str) -> str:
        return self.clip(x, 0, 6)

    def hardsigmoid(self, x: str) -> str:
        return self.node("HardSigmoid", x, alpha=1 / 6)

    def astype(self, x: str, dtype: str) -> str:
        return self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def prelu(self, x: str, weight: Any) -> str:
        return self.node("PRelu", x, weight[:, None, None])

    def scale(self, x: str, scale: Any, bias: Any) -> str:
        return self.batch_norm(x, np.zeros_like(scale), np.full_like(scale, 1 - 1e-5), scale, bias)

    def batch_norm(self, x: str, mean: Any, variance: Any, weight: Any, bias: Any) -> str:
        return self.node("BatchNormalization", x, weight, bias, mean, variance)

    def argmax(self, x: str, axis: int) -> str:
        return self.node("ArgMax", x, axis=axis, keepdims=0)

    def cumsum(self, x: str, axis: int) -> str:
        return self.node("CumSum", x, np.array(axis))

    def softmax(self, x: str, dim: int) -> str:
        return self.node("Softmax", x, axis=dim)

    def log_softmax(self, x: str, dim: int) -> str:
        return self.node("LogSoftmax", x, axis=dim)

    def layer_norm(self, x: str, _shape: Any, weight: Any, bias: Any) -> str:
        return self.node("LayerNormalization", x, weight, bias)

    def rms_norm(self, x: str, _shape: Any, weight: Any, eps: float) -> str:
        self.opset = LATER_OPSET
        return self.node("RMSNormalization", x, weight, epsilon=eps)

    def scaled_dot_product_attention(self, query: str, key: str, value: str) -> str:
        """Written out, since ORT runs the Attention operator partly on the CPU."""
        scaled = self.node("Mul", query, self.width**-0.5)
        scores = self.node("MatMul", scaled, self.transpose(key, (0, 1, 3, 2)))
        return self.node("MatMul", self.softmax(scores, -1), value)

    def transpose(self, x: str, axes: Sequence[int]) -> str:
        return self.node("Transpose", x, perm=axes)

    def broadcast_to(self, x: str, shape: Sequence[int]) -> str:
        return self.node("Expand", x, shape)

    def concatenate(self, parts: list[str], axis: int) -> str:
        return self.node("Concat", *parts, axis=axis)

    def take(self, x: str, indices: str, axis: int) -> str:
        return self.node("Gather", x, indices, axis=axis)

    def pad(self, x: str, pad: Sequence[int], mode: str) -> str:
        left, right, top, bottom = pad
        return self.node("Pad", x, (0, 0, top, left, 0, 0, bottom, right), mode=mode.replace("replicate", "edge"))

    def _window(self, kind: str, *inputs: Any, stride: int, padding: int, **attributes: Any) -> str:
        return self.node(kind, *inputs, strides=[stride] * 2, pads=[padding] * 4, **attributes)

    def max_pool2d(self, x: str, kernel_size: int, **window: int) -> str:
        return self._window("MaxPool", x, kernel_shape=[kernel_size] * 2, **window)

    def avg_pool2d(self, x: str, kernel_size: int, **window: int) -> str:
        return self._window("AveragePool", x, kernel_shape=[kernel_size] * 2, count_include_pad=1, **window)

    def adaptive_avg_pool2d(self, x: str, output_size: int) -> str:
        return self.node("GlobalAveragePool", x)

    def conv2d(self, *operands: Any, groups: int = 1, **window: int) -> str:
        # onnxruntime-web has no default for the dilations.
        return self._window("Conv", *operands, group=groups, dilations=[1, 1], **window)

    def conv_transpose2d(self, *operands: Any, **window: int) -> str:
        return self._window("ConvTranspose", *operands, **window)

    def interpolate(self, x: str, scale_factor: int, mode: str) -> str:
        scales = np.array([1, 1, scale_factor, scale_factor], np.float32)
        return self.node("Resize", x, "", scales, mode=mode.removeprefix("bi"))

    def linear(self, x: str, weight: Any, bias: Any) -> str:
        return self.node("Gemm", x, weight, bias, transB=1)


def onnx_model(listing: Listing, *, channels_last: bool = False) -> Any:
    """With `channels_last`, so lie the model's inputs and its output."""
    graph = Graph(listing.inputs[-1])
    arrays = [x.transpose(TO_CHANNELS_LAST) if channels_last else x for x in listing.inputs]
    declared = [
        helper.make_tensor_value_info(f"input{index}", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for index, x in enumerate(arrays)
    ]
    inputs = [graph.transpose(x.name, TO_CHANNELS_FIRST) if channels_last else x.name for x in declared]
    result = listing.run(graph.op, inputs)
    result = graph.transpose(result, TO_CHANNELS_LAST) if channels_last else result
    constants = [tensor for _, tensor in graph.constants.values()]
    body = helper.make_graph(graph.nodes, "row", declared, [helper.make_empty_tensor_value_info(result)], constants)
    model = helper.make_model(body, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", graph.opset)])
    return onnx.shape_inference.infer_shapes(model, strict_mode=True)
