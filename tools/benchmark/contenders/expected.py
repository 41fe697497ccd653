"""The right answer for a row, and the least work that gives it."""

import math
from typing import Any, NamedTuple

import numpy as np

from tools.benchmark.contenders.trial import Settings
from tools.benchmark.listing import first_result, listing_of
from tools.benchmark.row import ONNX_FILE, Row, Tensor, sample, values
from wgpuops.reference import DEFINITIONS, ELEMENTWISE

QUANTISATION_BLOCK = 32


class Expected(NamedTuple):
    shape: tuple[int, ...]
    sample: Tensor
    bytes: int = 0
    flops: int = 0


def describe() -> str:
    return f"NumPy {np.__version__}"


def _flops(op: str, args: Any, result: Tensor) -> int:
    if op == "einsum":
        return int(2 * result.size * args[1].shape[-1])
    if op in ("matmul", "linear", "dot", "tensordot"):
        return int(2 * result.size * args[0].shape[-1])
    if op.startswith("conv"):
        return int(2 * (args[0] if "transpose" in op else result).size * math.prod(args[1].shape[1:]))
    return int(4 * result.size * args[1].shape[-2]) if op == "scaled_dot_product_attention" else 0


def expect(row: Row, settings: Settings) -> Expected:
    if row.op == ONNX_FILE:
        from tools.benchmark.onnx_models import export

        result = export(row.args[0], settings.scratch)
        return Expected(result.shape, sample(result))

    read = row.operand_bytes * row.read
    shapes = {data.shape for data in row.operands}
    if row.op in ELEMENTWISE and len(shapes) == 1:
        # Only the sampled elements are needed, which spares a Python call to erf for each of millions.
        shape = shapes.pop()
        picked = DEFINITIONS[row.op](*row.arguments([sample(values(data)) for data in row.operands]), **row.kwargs)
        return Expected(shape, picked, int(read + math.prod(shape) * _itemsize(row, picked)))

    flops = 0

    def define(op: str) -> Any:
        def counted(*args: Any, **kwargs: Any) -> Tensor:
            nonlocal flops, read
            if row.bits:
                # Each block of weights has a float32 scale and offset.
                read = args[1].size * (row.bits / 8 + 8 / QUANTISATION_BLOCK)
                args = (args[0], DEFINITIONS["quantize"](args[1], row.bits, QUANTISATION_BLOCK))
            result: Tensor = first_result(DEFINITIONS[op](*args, **kwargs))
            flops += _flops(op, args, result)
            return result

        return counted

    listing = listing_of(row)
    result = listing.run(define, listing.inputs)
    return Expected(result.shape, sample(result), int(read + result.size * _itemsize(row, result)), flops)


def _itemsize(row: Row, result: Tensor) -> int:
    stored = row.kwargs.get("dtype", row.dtype) if result.dtype.kind == "f" else result.dtype
    return np.dtype(stored).itemsize
