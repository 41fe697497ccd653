"""A listing as ncnn's layers and weights. The numbered parameters are those of ncnn's operator reference.

Each layer is told its sizes, as pnnx and ncnnoptimize tell it. Only then does ncnn write them into its shaders.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tools.benchmark.contenders.trial import Unsupported
from tools.benchmark.row import Tensor

UNARY = """abs negative floor ceil square sqrt rsqrt exp log sin cos tan arcsin arccos arctan reciprocal tanh log10
    round trunc sign expm1 sinh arcsinh cosh arccosh arctanh log1p"""
BINARY = {"add": 0, "subtract": 1, "multiply": 2, "divide": 3, "maximum": 4, "minimum": 5, "power": 6, "arctan2": 10}
BINARY["floor_divide"] = 15
REDUCTIONS = {"sum": 0, "mean": 3, "max": 4, "min": 5, "prod": 6}
PLAIN: dict[str, tuple[str, dict[int, Any]]] = {
    **{op: ("UnaryOp", {0: code}) for code, op in enumerate(UNARY.split())},
    **{op: ("BinaryOp", {0: code}) for op, code in BINARY.items()},
    "leaky_relu": ("ReLU", {0: 0.01}),
    "hardswish": ("HardSwish", {0: 1 / 6}),
    "hardsigmoid": ("HardSigmoid", {0: 1 / 6}),
    "sigmoid": ("Sigmoid", {}),
    "silu": ("Swish", {}),
    "softplus": ("Softplus", {}),
    "erf": ("Erf", {}),
    "gelu": ("GELU", {}),
    "scaled_dot_product_attention": ("SDPA", {}),
}
# ncnn prefixes a layer's main weight with its storage type; this one says float32.
FLOAT32_TAG = np.zeros(1, np.float32)
MAGIC, ARRAY_PARAMETER, SHAPE_HINTS = 7767517, -23300, 30

Shape = tuple[int, ...]


@dataclass
class Layer:
    kind: str
    inputs: list[str]
    output: str
    parameters: dict[int, Any]
    weights: Sequence[Tensor]


class Graph:
    """Images have no batch axis here. An op's method goes as far as the rows use that op."""

    def __init__(self, shape: Shape) -> None:
        self.rank, self.batch = len(shape), shape[0]
        self.layers: list[Layer] = []
        self.shapes: dict[str, Shape] = {}

    def layer(
        self, kind: str, parameters: dict[int, Any], *inputs: str, weights: Sequence[Tensor] = (), shape: Shape = ()
    ) -> str:
        """Without a `shape`, the result has the first input's."""
        output = f"blob{len(self.layers)}"
        self.layers.append(Layer(kind, list(inputs), output, parameters, weights))
        self.shapes[output] = shape or self.shapes[inputs[0]]
        return output

    def constant(self, x: Tensor) -> str:
        return self.layer("MemoryData", dict(enumerate(x.shape[::-1])), weights=[x], shape=x.shape)

    def op(self, name: str) -> Callable[..., str]:
        if name in PLAIN:
            return partial(self.layer, *PLAIN[name])
        if name in REDUCTIONS:
            return partial(self._reduce, name)
        if not hasattr(self, name):
            raise Unsupported(name)
        method: Callable[..., str] = getattr(self, name)
        return method

    def _reduce(self, op: str, x: str, axis: int | tuple[int, ...]) -> str:
        if (op, axis) == ("mean", (2, 3)):
            return self.adaptive_avg_pool2d(x, 1)
        if self.rank > 2:
            raise Unsupported("a reduction within each image of a batch")
        axes = np.atleast_1d(axis).tolist()
        kept = tuple(size for position, size in enumerate(self.shapes[x]) if position not in axes)
        return self.layer("Reduction", {0: REDUCTIONS[op], 1: 0, 3: axes, 5: 1}, x, shape=kept or (1,))

    def _activation(self, x: str, fused: dict[int, Any], kind: str, parameters: dict[int, Any]) -> str:
        if self.layers[-1].kind.startswith("Convolution") and self.layers[-1].output == x:
            self.layers[-1].parameters |= fused
            return x
        return self.layer(kind, parameters, x)

    def relu(self, x: str) -> str:
        return self._activation(x, {9: 1}, "ReLU", {})

    def relu6(self, x: str) -> str:
        return self.clip(x, 0, 6)

    def clip(self, x: str, min: float, max: float) -> str:
        bounds = [float(min), float(max)]
        return self._activation(x, {9: 3, 10: bounds}, "Clip", dict(enumerate(bounds)))

    def _per_channel(self, kind: str, parameters: dict[int, Any], x: str, *weights: Tensor) -> str:
        repeated = [np.tile(weight, self.batch) for weight in weights]
        return self.layer(kind, {0: len(repeated[0]), **parameters}, x, weights=repeated)

    def prelu(self, x: str, weight: Tensor) -> str:
        return self._per_channel("PReLU", {}, x, weight)

    def scale(self, x: str, scale: Tensor, bias: Tensor) -> str:
        return self._per_channel("Scale", {1: 1}, x, scale, bias)

    def batch_norm(self, x: str, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor) -> str:
        return self._per_channel("BatchNorm", {1: 1e-5}, x, weight, mean, variance, bias)

    def softmax(self, x: str, dim: int) -> str:
        self._of_matrices()
        return self.layer("Softmax", {0: dim, 1: 1}, x)

    def layer_norm(self, x: str, shape: tuple[int], weight: Tensor, bias: Tensor) -> str:
        return self.layer("LayerNorm", {0: shape[0], 1: 1e-5}, x, weights=[weight, bias])

    def rms_norm(self, x: str, shape: tuple[int], weight: Tensor, eps: float) -> str:
        return self.layer("RMSNorm", {0: shape[0], 1: eps}, x, weights=[weight])

    def transpose(self, x: str, axes: Sequence[int]) -> str:
        self._of_matrices()
        return self.layer("Permute", {0: 1}, x, shape=self.shapes[x][::-1])

    def _of_matrices(self) -> None:
        if self.rank > 2:
            raise Unsupported("an op across the channels of each image of a batch")

    def concatenate(self, parts: list[str], axis: int) -> str:
        shape = list(self.shapes[parts[0]])
        shape[axis] = sum(self.shapes[part][axis] for part in parts)
        return self.layer("Concat", {0: axis}, *parts, shape=tuple(shape))

    def pad(self, x: str, pad: Sequence[int], mode: str) -> str:
        left, right, top, bottom = pad
        kind = ("constant", "replicate", "reflect").index(mode)
        channels, height, width = self.shapes[x]
        shape = channels, top + height + bottom, left + width + right
        return self.layer("Padding", {0: top, 1: bottom, 2: left, 3: right, 4: kind}, x, shape=shape)

    def _slid(self, x: str, kernel: int, stride: int, padding: int) -> Shape:
        return tuple((side + 2 * padding - kernel) // stride + 1 for side in self.shapes[x][1:])

    def max_pool2d(self, x: str, kernel_size: int, stride: int, padding: int, kind: int = 0) -> str:
        shape = self.shapes[x][0], *self._slid(x, kernel_size, stride, padding)
        return self.layer("Pooling", {0: kind, 1: kernel_size, 2: stride, 3: padding, 5: 1, 6: 1}, x, shape=shape)

    def avg_pool2d(self, x: str, **window: int) -> str:
        return self.max_pool2d(x, **window, kind=1)

    def adaptive_avg_pool2d(self, x: str, output_size: int) -> str:
        return self.layer("Pooling", {0: 1, 4: 1}, x, shape=self.shapes[x][:1])

    def interpolate(self, x: str, scale_factor: int, mode: str) -> str:
        kind = ("nearest", "bilinear", "bicubic").index(mode) + 1
        channels, height, width = self.shapes[x]
        shape = channels, height * scale_factor, width * scale_factor
        return self.layer("Interp", {0: kind, 1: float(scale_factor), 2: float(scale_factor)}, x, shape=shape)

    def _convolve(
        self, kind: str, x: str, weight: Tensor, bias: Tensor, parameters: dict[int, Any], sides: Shape
    ) -> str:
        parameters = {0: len(bias), 1: weight.shape[-1], 5: 1, 6: weight.size, **parameters}
        return self.layer(kind, parameters, x, weights=[FLOAT32_TAG, weight, bias], shape=(len(bias), *sides))

    def conv2d(self, x: str, weight: Tensor, bias: Tensor, stride: int, padding: int, groups: int = 1) -> str:
        kind = "ConvolutionDepthWise" if groups > 1 else "Convolution"
        sides = self._slid(x, weight.shape[-1], stride, padding)
        return self._convolve(kind, x, weight, bias, {3: stride, 4: padding, 7: groups}, sides)

    def conv_transpose2d(self, x: str, weight: Tensor, bias: Tensor, stride: int, padding: int) -> str:
        sides = tuple((side - 1) * stride - 2 * padding + weight.shape[-1] for side in self.shapes[x][1:])
        return self._convolve("Deconvolution", x, weight.swapaxes(0, 1), bias, {3: stride, 4: padding}, sides)

    def matmul(self, a: str, b: str) -> str:
        (rows, depth), (_, columns) = self.shapes[a], self.shapes[b]
        return self.layer("Gemm", {7: rows, 8: columns, 9: depth}, a, b, shape=(rows, columns))

    def linear(self, x: str, weight: Tensor, bias: Tensor) -> str:
        if self.rank != 2:
            parameters = {0: len(bias), 1: 1, 2: weight.size}
            return self.layer("InnerProduct", parameters, x, weights=[FLOAT32_TAG, weight, bias], shape=bias.shape)
        shape = self.shapes[x][0], len(bias)
        parameters = {3: 1, 5: 1, 6: 1, 7: shape[0], 8: len(bias), 9: weight.shape[1], 10: 4}
        return self.layer("Gemm", parameters, x, weights=[FLOAT32_TAG, weight, FLOAT32_TAG, bias], shape=shape)

    def text(self) -> str:
        """The .param file. A blob may have only one reader, so a Split follows each that has more."""
        readers = Counter(name for layer in self.layers for name in layer.inputs)
        taken: Counter[str] = Counter()
        lines: list[list[object]] = []
        blobs = len(self.layers)
        for layer in self.layers:
            inputs = []
            for name in layer.inputs:
                inputs.append(f"{name}_{taken[name]}" if readers[name] > 1 else name)
                taken[name] += 1
            hint = _hint(self.shapes[layer.output])
            parameters = [_parameter(*item) for item in (layer.parameters | {SHAPE_HINTS: hint}).items()]
            lines.append([layer.kind, layer.output, len(inputs), 1, *inputs, layer.output, *parameters])
            if (count := readers[layer.output]) > 1:
                copies = [f"{layer.output}_{index}" for index in range(count)]
                hints = _parameter(SHAPE_HINTS, hint * count)
                lines.append(["Split", f"{layer.output}_split", 1, count, layer.output, *copies, hints])
                blobs += count
        return f"{MAGIC}\n{len(lines)} {blobs}\n" + "".join(" ".join(map(str, line)) + "\n" for line in lines)

    def weights(self) -> bytes:
        return b"".join(np.ascontiguousarray(x, np.float32).data for layer in self.layers for x in layer.weights)


def _hint(shape: Shape) -> list[int]:
    """The rank, then the width, height and channels."""
    return [len(shape), *shape[::-1], *[1] * (3 - len(shape))]


def _parameter(key: int, value: Any) -> str:
    def number(value: float) -> str:
        return f"{value:e}" if isinstance(value, float) else str(value)

    if isinstance(value, list):
        return f"{ARRAY_PARAMETER - key}={','.join(map(number, [len(value), *value]))}"
    return f"{key}={number(value)}"
