"""Kernels: translated or written in WGSL, and called with their own arguments."""

from wgpuops.ops.kernels.arguments import Local
from wgpuops.ops.kernels.calling import Axes, Kernel, kernel, wgsl_file

__all__ = ["Axes", "Kernel", "Local", "kernel", "wgsl_file"]
