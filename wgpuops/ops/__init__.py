"""The array type and the ops. Each family checks its arguments, gives its output's shape and picks its kernels."""

from wgpuops.ops import interop as interop
from wgpuops.ops import pointwise, synonyms
from wgpuops.ops.arranging import (
    broadcast_arrays,
    broadcast_shapes,
    expand_dims,
    flip,
    matrix_transpose,
    moveaxis,
    ravel,
    split,
    squeeze,
    swapaxes,
    unstack,
)
from wgpuops.ops.arrays import Array
from wgpuops.ops.assembling import meshgrid, pixel_shuffle, pixel_unshuffle, repeat, roll, stack, tile
from wgpuops.ops.assignment import update as update
from wgpuops.ops.attention import scaled_dot_product_attention
from wgpuops.ops.boxes import nms, roi_align
from wgpuops.ops.choosing import sample_logits
from wgpuops.ops.contractions import dot, einsum, tensordot, vecdot
from wgpuops.ops.convolution import conv2d
from wgpuops.ops.creation import (
    array,
    asarray,
    astype,
    copy,
    empty,
    empty_like,
    full,
    full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from wgpuops.ops.creation import contiguous_now as contiguous_now
from wgpuops.ops.gathering import concatenate, embedding, take, take_along_axis
from wgpuops.ops.group_normalization import group_norm, instance_norm
from wgpuops.ops.histograms import bincount, histogram
from wgpuops.ops.indexing import index as index
from wgpuops.ops.indexing import set_items as set_items
from wgpuops.ops.linear_algebra import linear, matmul
from wgpuops.ops.lines_and_volumes import (
    adaptive_avg_pool1d,
    adaptive_avg_pool3d,
    avg_pool1d,
    avg_pool3d,
    conv1d,
    conv3d,
    conv_transpose1d,
    conv_transpose3d,
    max_pool1d,
    max_pool3d,
)
from wgpuops.ops.masks import flatnonzero, nonzero
from wgpuops.ops.normalization import batch_norm, layer_norm, log_softmax, rms_norm, softmax
from wgpuops.ops.padding import pack, pad, unpack
from wgpuops.ops.pointwise import *  # noqa: F403
from wgpuops.ops.pooling import adaptive_avg_pool2d, avg_pool2d, max_pool2d
from wgpuops.ops.quantized import Quantized, quantize
from wgpuops.ops.random_numbers import random_normal, random_uniform
from wgpuops.ops.ranges import arange, eye, linspace, tril, triu
from wgpuops.ops.reductions import all, any, argmax, argmin, count_nonzero, max, mean, min, prod, sum
from wgpuops.ops.resampling import interpolate, roi_pool
from wgpuops.ops.rotary import rotary_embedding
from wgpuops.ops.sampling import grid_sample
from wgpuops.ops.scans import cumprod, cumsum
from wgpuops.ops.scattering import index_add, scatter, scatter_add, scatter_reduce
from wgpuops.ops.sets import isin, unique_all, unique_counts, unique_inverse, unique_values
from wgpuops.ops.shaping import broadcast_to, reshape, transpose
from wgpuops.ops.sharing import from_buffer, to_buffer
from wgpuops.ops.sorting import argsort, searchsorted, sort, topk
from wgpuops.ops.standard import can_cast, finfo, from_dlpack, iinfo, isdtype, result_type
from wgpuops.ops.statistics import (
    allclose,
    cumulative_prod,
    cumulative_sum,
    diff,
    isclose,
    norm,
    normalize,
    std,
    var,
    vector_norm,
)
from wgpuops.ops.synonyms import *  # noqa: F403
from wgpuops.ops.transposed_convolution import conv_transpose2d

__all__ = [
    "Array", "Quantized", "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "all", "allclose", "any",
    "arange", "argmax", "argmin", "argsort", "array", "asarray", "astype", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "batch_norm", "bincount", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "can_cast", "concatenate",
    "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "copy", "count_nonzero",
    "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff", "dot", "einsum", "embedding", "empty",
    "empty_like", "expand_dims", "eye", "finfo", "flatnonzero", "flip", "from_buffer", "from_dlpack", "full",
    "full_like", "grid_sample", "group_norm", "histogram", "iinfo", "index_add", "instance_norm", "interpolate",
    "isclose", "isdtype", "isin", "layer_norm", "linear", "linspace", "log_softmax", "matmul", "matrix_transpose",
    "max", "max_pool1d", "max_pool2d", "max_pool3d", "mean", "meshgrid", "min", "moveaxis", "nms", "nonzero", "norm",
    "normalize", "ones", "ones_like", "pack", "pad", "pixel_shuffle", "pixel_unshuffle", "prod", "quantize",
    "random_normal", "random_uniform", "ravel", "repeat", "reshape", "result_type", "rms_norm", "roi_align", "roi_pool",
    "roll", "rotary_embedding", "sample_logits",
    "scaled_dot_product_attention", "scatter", "scatter_add", "scatter_reduce", "searchsorted", "softmax",
    "sort", "split", "squeeze", "stack", "std", "sum", "swapaxes", "take", "take_along_axis", "tensordot", "tile",
    "to_buffer", "topk", "transpose", "tril", "triu", "unique_all", "unique_counts", "unique_inverse", "unique_values",
    "unpack", "unstack", "var", "vecdot", "vector_norm", "zeros", "zeros_like",
]  # fmt: skip
__all__ += pointwise.__all__
__all__ += synonyms.__all__
