"""ONNX's operators in terms of the library's ops, a module for each family."""

from wgpuops.onnx.operators import (  # noqa: F401
    elementwise,
    indexing,
    normalization,
    products,
    quantization,
    reductions,
    resizing,
    shapes,
    windows,
)
from wgpuops.onnx.operators.registry import OPERATORS, HostArray, Kind, Operator

__all__ = ["OPERATORS", "HostArray", "Kind", "Operator"]
