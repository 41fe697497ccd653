"""Softmax and the normalisations."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.reductions import over_rows, p_norm, reduced_axes
from wgpuops.onnx.operators.registry import moved_last, operator, precise
from wgpuops.ops import Array
from wgpuops.ops.arguments import axis_index


@operator("Softmax")
def softmax(x: Array, *, axis: int, opset: int) -> Array:
    return over_rows(x, axis, opset, ops.softmax)


@operator("LogSoftmax")
def log_softmax(x: Array, *, axis: int, opset: int) -> Array:
    return over_rows(x, axis, opset, ops.log_softmax)


def normalize(x: Array, *, axes: Sequence[int], epsilon: float, centred: bool = True) -> Array:
    """Layer normalisation over any axes or, if not `centred`, RMS normalisation."""
    function = ops.layer_norm if centred else ops.rms_norm
    return moved_last(x, axes, lambda rows: function(rows, [x.shape[axis] for axis in axes], eps=epsilon))


def _moments(x: Array, axes: Sequence[int]) -> tuple[Array, Array]:
    mean = ops.mean(precise(x), tuple(axes), keepdims=True)
    return mean, ops.mean(ops.squared_difference(x, mean), tuple(axes), keepdims=True)


def _scaled(x: Array, scale: Array, bias: Array | None = None, **settings: Any) -> Array:
    """Normalised, scaled and shifted in one kernel, with no rounding to float16 in between."""
    axes, epsilon = settings["axes"], settings["epsilon"]
    rows = x.shape[axes[0] :] if axes else ()
    if not rows or any(each is not None and each.shape != rows for each in (scale, bias)):
        result = normalize(precise(x), **settings) * scale
        return result if bias is None else result + bias
    if settings.get("centred", True):
        return ops.layer_norm(x, rows, scale, bias, epsilon)
    return ops.rms_norm(x, rows, scale, epsilon)


# Sums are always taken in float32, which is all that `stash_type` can ask for here.
@operator("LayerNormalization")
def layer_normalization(
    x: Array, scale: Array, bias: Array | None = None, *, axis: int, epsilon: float, stash_type: int, outputs: int
) -> Any:
    axes = range(axis_index("LayerNormalization", axis, x.shape), x.ndim)
    result = _scaled(x, scale, bias, axes=axes, epsilon=epsilon)
    if outputs == 1:
        return result
    mean, variance = _moments(x, axes)
    return result, mean, ops.rsqrt(variance + epsilon)


@operator("RMSNormalization")
def rms_normalization(x: Array, scale: Array, *, axis: int, epsilon: float, stash_type: int) -> Array:
    axes = range(axis_index("RMSNormalization", axis, x.shape), x.ndim)
    return _scaled(x, scale, axes=axes, epsilon=epsilon, centred=False)


@operator("InstanceNormalization")
def instance_normalization(x: Array, scale: Array, bias: Array, *, epsilon: float) -> Array:
    return ops.instance_norm(x, weight=scale, bias=bias, eps=epsilon)


@operator("GroupNormalization")
def group_normalization(
    x: Array, scale: Array, bias: Array, *, epsilon: float, num_groups: int, stash_type: int = 1, opset: int
) -> Array:
    if opset < 21:  # That had one scale for each group, not for each channel.
        scale, bias = (ops.repeat(each, x.shape[1] // num_groups) for each in (scale, bias))
    return ops.group_norm(x, num_groups, scale, bias, epsilon)


@operator("BatchNormalization")
def batch_normalization(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
    spatial: Literal[1] = 1,
) -> Any:
    if x.ndim == 1:
        return ops.batch_norm(x[:, None], mean, variance, scale, bias, eps=epsilon)[:, 0]
    if not training_mode:
        return ops.batch_norm(x, mean, variance, scale, bias, eps=epsilon)
    seen = [each.reshape(-1) for each in _moments(x, [0, *range(2, x.ndim)])]
    running = [precise(old) * momentum + new * (1 - momentum) for old, new in zip((mean, variance), seen, strict=True)]
    return ops.batch_norm(x, seen[0], seen[1], scale, bias, eps=epsilon), *running


@operator("MeanVarianceNormalization")
def mean_variance_normalization(x: Array, *, axes: Sequence[int], epsilon: float = 1e-9) -> Array:
    mean, variance = _moments(x, reduced_axes(x, axes))
    return (x - mean) / (ops.sqrt(variance) + epsilon)


@operator("LpNormalization")
def lp_normalization(x: Array, *, axis: int, p: Literal[1, 2]) -> Array:
    norm = p_norm(x, (axis,), p)
    return ops.where(norm == 0, 0, x / norm)


@operator("LRN")
def local_response_normalization(x: Array, *, alpha: float, beta: float, bias: float, size: int) -> Array:
    """The mean square of neighbouring channels is an average pool along the channels."""
    images = x.reshape(*x.shape[:2], *((x.shape[2], -1) if x.ndim > 2 else (1, 1)))
    padding = ((0, 0), ((size - 1) // 2, size // 2))
    squares = ops.square(precise(images))
    means = moved_last(squares, [1], lambda rows: ops.avg_pool2d(rows, (1, size), 1, padding))
    return (images * (bias + alpha * means) ** np.float32(-beta)).reshape(x.shape)
