"""`wo.linalg`: the part of `np.linalg` that needs no factorisation."""

from wgpuops.ops.arranging import matrix_transpose
from wgpuops.ops.contractions import tensordot, vecdot
from wgpuops.ops.linear_algebra import matmul
from wgpuops.ops.statistics import norm, vector_norm

__all__ = ["matmul", "matrix_transpose", "norm", "tensordot", "vecdot", "vector_norm"]
