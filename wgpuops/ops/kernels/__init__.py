"""Kernels: translated or written in WGSL, and called with their own arguments."""

from wgpuops.ops.kernels.arguments import Local
from wgpuops.ops.kernels.calling import Axes, Kernel, edited, kernel, wgsl_file

__all__ = ["Axes", "Kernel", "Local", "edited", "kernel", "wgsl_file"]
