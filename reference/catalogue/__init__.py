"""The original kernels as data: how each is launched, how its tensors are laid out, and which op call equals it."""

from wgpuops.reference.catalogue import (
    metal_convolution,
    metal_elementwise,
    metal_images,
    metal_pointwise_convolution,
    metal_rows,
    metal_winograd,
    ncnn_padding,
    opencl_images,
    opencl_unary,
)
from wgpuops.reference.catalogue.files import FILES, SourceFile
from wgpuops.reference.catalogue.model import Case, Dispatch, Library, Op, Original, QuantizedWeight, Trial

_FAMILIES = (
    metal_elementwise,
    metal_rows,
    metal_convolution,
    metal_pointwise_convolution,
    metal_winograd,
    metal_images,
    opencl_images,
    opencl_unary,
    ncnn_padding,
)
ORIGINALS: tuple[Original, ...] = tuple(original for family in _FAMILIES for original in family.ORIGINALS)

__all__ = [
    "FILES",
    "ORIGINALS",
    "Case",
    "Dispatch",
    "Library",
    "Op",
    "Original",
    "QuantizedWeight",
    "SourceFile",
    "Trial",
]
