"""The array type and the ops. Each family checks its arguments, gives its output's shape and picks its kernels."""

from wgpuops.ops import pointwise
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import array, astype, copy, full, ones, zeros
from wgpuops.ops.creation import contiguous_now as contiguous_now
from wgpuops.ops.kernels import Kernel, Local, kernel
from wgpuops.ops.pointwise import *  # noqa: F403
from wgpuops.ops.shaping import broadcast_to, reshape, transpose
from wgpuops.ops.shaping import index as index

__all__ = ["Array", "array", "astype", "broadcast_to", "copy", "full", "ones", "reshape", "transpose", "zeros"]
__all__ += ["Kernel", "Local", "kernel"]
__all__ += pointwise.__all__
