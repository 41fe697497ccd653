"""ONNX models as functions of the library's ops, so that compile, profile, verify and export all take them."""

from wgpuops.extras import needs_extra

with needs_extra("onnx"):
    from wgpuops.onnx.model import Model, load_onnx
    from wgpuops.onnx.network import Port, UnsupportedModelError
    from wgpuops.onnx.pytorch import from_torch

__all__ = ["Model", "Port", "UnsupportedModelError", "from_torch", "load_onnx"]
