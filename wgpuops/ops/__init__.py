"""The array type and the ops. Each family checks its arguments, gives its output's shape and picks its kernels."""

from wgpuops.ops import interop as interop
from wgpuops.ops import pointwise
from wgpuops.ops.arrays import Array
from wgpuops.ops.assignment import update as update
from wgpuops.ops.attention import scaled_dot_product_attention
from wgpuops.ops.convolution import conv2d
from wgpuops.ops.creation import array, astype, copy, full, ones, zeros
from wgpuops.ops.creation import contiguous_now as contiguous_now
from wgpuops.ops.gathering import concatenate, take
from wgpuops.ops.indexing import index as index
from wgpuops.ops.indexing import set_items as set_items
from wgpuops.ops.linear_algebra import linear, matmul
from wgpuops.ops.normalization import batch_norm, layer_norm, log_softmax, rms_norm, softmax
from wgpuops.ops.padding import pack, pad, unpack
from wgpuops.ops.pointwise import *  # noqa: F403
from wgpuops.ops.pooling import adaptive_avg_pool2d, avg_pool2d, max_pool2d
from wgpuops.ops.quantized import Quantized, quantize
from wgpuops.ops.reductions import argmax, max, mean, min, prod, sum
from wgpuops.ops.resampling import interpolate, roi_pool
from wgpuops.ops.scans import cumsum
from wgpuops.ops.shaping import broadcast_to, reshape, transpose
from wgpuops.ops.sharing import from_buffer, to_buffer
from wgpuops.ops.transposed_convolution import conv_transpose2d

__all__ = ["Array", "array", "astype", "broadcast_to", "copy", "full", "ones", "reshape", "transpose", "zeros"]
__all__ += ["from_buffer", "to_buffer"]
__all__ += pointwise.__all__
__all__ += ["argmax", "cumsum", "max", "mean", "min", "prod", "sum"]
__all__ += ["batch_norm", "layer_norm", "log_softmax", "rms_norm", "softmax"]
__all__ += ["adaptive_avg_pool2d", "avg_pool2d", "conv2d", "linear", "matmul", "max_pool2d"]
__all__ += ["concatenate", "interpolate", "pack", "pad", "roi_pool", "take", "unpack"]
__all__ += ["Quantized", "conv_transpose2d", "quantize", "scaled_dot_product_attention"]
