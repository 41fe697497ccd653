"""ONNX language models with a cache: their shapes, their inputs, and one laid out as ONNX Runtime's builder does it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tools.benchmark.row import Shape, Tensor

BLOCK = 32


SMOLLM2_135M = Shape(30, 9, 3, 64, 1536, 49152)


def step_inputs(names: Sequence[str], tokens: Any, length: int) -> dict[str, Tensor]:
    """Those of a model's inputs that are not its cache, for tokens that follow `length` others."""
    batch, count = np.shape(tokens)
    inputs = {
        "input_ids": np.asarray(tokens, np.int64),
        "attention_mask": np.ones((batch, length + count), np.int64),
        "position_ids": np.arange(length, length + count)[None].repeat(batch, 0),
    }
    return {name: value for name, value in inputs.items() if name in names}


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.generator = np.random.default_rng(0)

    def constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"constant{len(self.constants)}"))
        return str(self.constants[-1].name)

    def node(self, op: str, *inputs: str, later: Sequence[str] = (), **attributes: Any) -> str:
        domain, _, kind = op.rpartition(".")
        outputs = [f"value{len(self.nodes)}", *later]
        self.nodes.append(helper.make_node(kind, inputs, outputs, domain=domain, **attributes))
        return outputs[0]

    def weight(self, outputs: int, inputs: int) -> tuple[str, str]:
        codes = self.generator.integers(256, size=(outputs, inputs // BLOCK, BLOCK // 2), dtype=np.uint8)
        scales = self.generator.choice(np.array([-0.2, 0.2], np.float32) / inputs**0.5, codes.shape[:2])
        return self.constant(codes), self.constant(scales)

    def product(self, x: str, outputs: int, inputs: int, weight: tuple[str, str] | None = None) -> str:
        parts = weight or self.weight(outputs, inputs)
        return self.node("com.microsoft.MatMulNBits", x, *parts, K=inputs, N=outputs, bits=4, block_size=BLOCK)

    def gain(self, width: int) -> str:
        return self.constant(self.generator.uniform(0.75, 1.25, width).astype(np.float32))

    def skip_norm(self, x: str, skip: str, width: int) -> tuple[str, str]:
        later = ("", "", f"sum{len(self.nodes)}")
        op = "com.microsoft.SkipSimplifiedLayerNormalization"
        return self.node(op, x, skip, self.gain(width), later=later, epsilon=1e-5), later[2]


def built_llama(shape: Shape) -> onnx.ModelProto:
    """With GroupQueryAttention, seeded 4-bit weights, and one table for the embedding and the last product."""
    graph, width, pasts, presents = _Builder(), shape.width, *map(shape.cache_names, ("past_key_values", "present"))
    node, constant = graph.node, graph.constant
    counts = node("ReduceSum", "attention_mask", constant([1]), keepdims=0)
    last = node("Cast", node("Sub", counts, constant([1])), to=TensorProto.INT32)
    total = node("Cast", node("Gather", node("Shape", "attention_mask"), constant(1)), to=TensorProto.INT32)
    angles = np.outer(np.arange(shape.positions), 1e4 ** np.linspace(0, -1, shape.head_size // 2, endpoint=False))
    tables = [constant(function(angles).astype(np.float32)) for function in (np.cos, np.sin)]

    codes, scales = table = graph.weight(shape.vocabulary, width)
    rows = node("Reshape", codes, constant([shape.vocabulary, width // 2]))
    residual = node("com.microsoft.GatherBlockQuantized", rows, "input_ids", scales, bits=4, block_size=BLOCK)
    x = node("SimplifiedLayerNormalization", residual, graph.gain(width), epsilon=1e-5)
    for layer in range(shape.layers):
        packed = graph.product(x, width + 2 * shape.key_heads * shape.head_size, width)
        own, heads = slice(2 * layer, 2 * layer + 2), {"num_heads": shape.heads, "kv_num_heads": shape.key_heads}
        inputs = packed, "", "", *pasts[own], last, total, *tables
        x = node("com.microsoft.GroupQueryAttention", *inputs, later=presents[own], do_rotary=1, **heads)
        x, residual = graph.skip_norm(residual, graph.product(x, width, width), width)
        gate, up = (graph.product(x, shape.hidden, width) for _ in range(2))
        x = node("Mul", node("Mul", gate, node("Sigmoid", gate)), up)
        x, residual = graph.skip_norm(residual, graph.product(x, width, shape.hidden), width)
    graph.product(x, shape.vocabulary, width, table)
    graph.nodes[-1].output[0] = "logits"

    def ports(kind: int, sizes: list[Any], *names: str) -> list[Any]:
        return [helper.make_tensor_value_info(name, kind, ["batch", *sizes]) for name in names]

    given = ports(TensorProto.INT64, ["count"], "input_ids") + ports(TensorProto.INT64, ["total"], "attention_mask")
    given += ports(TensorProto.FLOAT, [shape.key_heads, "past", shape.head_size], *pasts)
    results = ports(TensorProto.FLOAT, ["count", shape.vocabulary], "logits")
    results += ports(TensorProto.FLOAT, [shape.key_heads, "total", shape.head_size], *presents)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    body = helper.make_graph(graph.nodes, "llama", given, results, graph.constants)
    return helper.make_model(body, ir_version=10, opset_imports=opsets)
