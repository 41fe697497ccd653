"""Kernels: translated or written in WGSL, and called with their own arguments."""

from wgpuops.kernels.arguments import Local
from wgpuops.kernels.calling import Axes, Kernel, edited, kernel, wgsl_file

__all__ = ["Axes", "Kernel", "Local", "edited", "kernel", "wgsl_file"]
