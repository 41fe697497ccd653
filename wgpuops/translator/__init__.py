"""Translates CUDA, Metal, OpenCL and GLSL kernels to WGSL."""
