"""Translates Metal, OpenCL and GLSL kernels to WGSL."""
