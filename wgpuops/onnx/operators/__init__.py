"""ONNX's operators in terms of the library's ops, a module for each family. Importing them fills the table."""

from wgpuops.onnx.operators import (  # noqa: F401
    control,
    detection,
    elementwise,
    indexing,
    language_models,
    normalization,
    products,
    quantization,
    random_numbers,
    recurrent,
    reductions,
    resizing,
    scattering,
    selection,
    sequences,
    shapes,
    signals,
    windows,
)
