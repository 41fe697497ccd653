"""Runs CUDA, Metal, OpenCL and GLSL kernels as they are written, without passing through WGSL."""

from wgpuops.crosscheck.backends.interface import BackendUnavailable, KernelFailure, Outcome, Probe, Program, Texture
from wgpuops.crosscheck.backends.process import DEFAULT_TIMEOUT, backend_name, run

__all__ = [
    "DEFAULT_TIMEOUT",
    "BackendUnavailable",
    "KernelFailure",
    "Outcome",
    "Probe",
    "Program",
    "Texture",
    "backend_name",
    "run",
]
