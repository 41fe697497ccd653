"""ONNX's operators in terms of the library's ops, a module for each family. Importing them fills the table."""

from wgpuops.onnx.operators import (  # noqa: F401
    attention,
    control,
    detection,
    elementwise,
    indexing,
    normalization,
    products,
    quantization,
    random_numbers,
    recurrent,
    reductions,
    resizing,
    runtime_attention,
    runtime_fusions,
    scattering,
    selection,
    sequences,
    shapes,
    signals,
    windows,
)
