"""The ops that multiply rows by one weight, seen alike."""

from typing import NamedTuple

from wgpuops.ops.linear_algebra import LINEAR, MATMUL
from wgpuops.ops.lowering.quantized_product import streamed_codes
from wgpuops.ops.lowering.row_product import Streamed
from wgpuops.ops.node import Node
from wgpuops.ops.quantized import QUANTIZED_LINEAR
from wgpuops.ops.view import View


class Product(NamedTuple):
    node: Node
    x: View
    bias: View | None
    # One array of [outputs, inputs], or the codes, scales and any offsets, each with its panels first.
    weight: tuple[View, ...]

    @classmethod
    def of(cls, node: Node | None) -> "Product | None":
        if node is None or node.op not in (LINEAR, MATMUL, QUANTIZED_LINEAR) or not node.output.size:
            return None
        x, second, *others = (each if isinstance(each, View) else None for each in node.inputs)
        assert x is not None
        if node.op is QUANTIZED_LINEAR:
            return cls(node, x, second, tuple(filter(None, others)))
        if second is None or second.ndim != 2 or not x.size or not x.dtype.kind == second.dtype.kind == "f":
            return None
        return cls(node, x, others[0], (second,)) if node.op is LINEAR else cls(node, x, None, (second.swap(0, 1),))

    @property
    def is_quantized(self) -> bool:
        return self.node.op is QUANTIZED_LINEAR

    @property
    def outputs(self) -> int:
        return self.node.output.shape[-1]

    def streamed(self) -> Streamed | None:
        if not self.is_quantized:
            return Streamed.of_floats(self.weight[0])
        codes, scales, *offsets = self.weight
        bits, block_size = (self.node.attributes[name] for name in ("bits", "block_size"))
        return streamed_codes(codes, scales, offsets[0] if offsets else None, bits, block_size, self.x.shape[-1])
