"""Kernels: translated or written in WGSL, and called with their own arguments."""

from wgpuops.kernels.arguments import Local
from wgpuops.kernels.calling import Axes, Kernel, edited, kernel, wgsl_file
from wgpuops.kernels.textures import Texture

__all__ = ["Axes", "Kernel", "Local", "Texture", "edited", "kernel", "wgsl_file"]
