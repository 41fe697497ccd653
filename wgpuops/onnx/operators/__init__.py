"""ONNX's operators in terms of the library's ops, a module for each family. Importing them fills the table."""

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
