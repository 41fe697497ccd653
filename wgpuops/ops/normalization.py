"""Softmax, and layer, RMS and batch normalisation."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops import ops
from wgpuops.ops.arguments import axis_index, expect_shape, float_dtype, integer, integers, real
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, apply, operand, optional
from wgpuops.ops.dtypes import FLOAT32
from wgpuops.ops.expression import RESULT, Expr, Scalar, Sink, Term, plus, times
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import elementwise_op
from wgpuops.ops.lowering.rows import RowOp, normalize_rows
from wgpuops.ops.node import Op
from wgpuops.ops.view import Shape, View, dense
from wgpuops.ops.wrappers import axis_or_dim

# Folding a mean of this many deviations costs a result about 5e-7 of its scale.
_MOST_DEVIATIONS = 8


def _check_softmax(name: str, x: View, dim: int) -> View:
    axis_index(name, dim, x.shape or (1,))
    return dense(x.shape, float_dtype(name, x), x.order)


def _lower_softmax(how: RowOp, builder: Builder, sink: Sink, x: View, dim: int) -> None:
    normalize_rows(builder, sink, x, [dim % x.ndim] if x.ndim else [], how)


def _check_norm(
    name: str, x: View, normalized_shape: Shape, weight: View | None, bias: View | None, eps: float
) -> View:
    if not normalized_shape or x.shape[-len(normalized_shape) :] != normalized_shape:
        raise ValueError(
            f"{name}: normalized_shape {normalized_shape} must be the last axes of the input's shape {x.shape}"
        )
    expect_shape(name, "weight", weight, normalized_shape)
    expect_shape(name, "bias", bias, normalized_shape)
    float_dtype(name, x, weight, bias)
    return dense(x.shape, x.dtype, x.order)


def _norm_op(how: RowOp) -> Op:
    def check(x: View, weight: View | None, bias: View | None = None, *, normalized_shape: Shape, eps: float) -> View:
        return _check_norm(how, x, normalized_shape, weight, bias, eps)

    def lower(
        builder: Builder,
        sink: Sink,
        x: View,
        weight: View | None,
        bias: View | None = None,
        *,
        normalized_shape: Shape,
        eps: float,
    ) -> None:
        scaled = plus(times(RESULT, weight and weight.broadcast_to(x.shape)), bias and bias.broadcast_to(x.shape))
        normalize_rows(builder, sink.after(scaled), x, range(x.ndim - len(normalized_shape), x.ndim), how, eps)

    return Op(how, check, lower)


def _check_batch_norm(x: View, *statistics: View | None, eps: float) -> View:
    if x.ndim < 2:
        raise ValueError(f"batch_norm: input must have shape (N, C, ...), got {x.shape}")
    for name, each in zip(("running_mean", "running_var", "weight", "bias"), statistics, strict=True):
        expect_shape("batch_norm", name, each, x.shape[1:2])
    float_dtype("batch_norm", x, *statistics)
    return dense(x.shape, x.dtype, x.order)


def _batch_norm_term(
    shape: Shape, x: View, mean: View, variance: View, weight: View | None, bias: View | None, eps: float
) -> Term:
    statistics = (mean.along(1, shape), variance.along(1, shape), Scalar.of(eps))
    normal = Expr("({0} - {1}) * inverseSqrt({2} + {3})", (x, *statistics), x.dtype)
    return plus(times(normal, weight and weight.along(1, shape)), bias and bias.along(1, shape))


def _fold_batch_norm(
    known: Sequence[Any], x: Any, mean: Any, variance: Any, weight: Any, bias: Any, eps: float
) -> Array:
    """One scale and one shift for each channel, which need working out only once if the statistics are constant.

    A mean of many deviations stays apart, since in the shift it would cancel the digits of an x that lies close to it.
    """
    scale = ops.rsqrt(ops.astype(variance, FLOAT32) + eps)
    scale = scale if weight is None else scale * weight
    along, means, variances = (-1,) + (1,) * (x.ndim - 2), known[1], known[2]
    centred = x
    if means is not None and variances is not None and _is_near_zero(means, variances, eps):
        bias = (0.0 if bias is None else bias) - scale * mean
    else:
        centred = x - ops.astype(mean, FLOAT32).reshape(along)
    scaled = centred * scale.reshape(along)
    return ops.astype(scaled if bias is None else scaled + bias.reshape(along), x.dtype)


def _is_near_zero(means: NDArray[Any], variances: NDArray[Any], eps: float) -> bool:
    return bool((np.square(means, dtype=np.float64) < _MOST_DEVIATIONS**2 * (variances.astype(np.float64) + eps)).all())


SOFTMAX = Op("softmax", partial(_check_softmax, "softmax"), partial(_lower_softmax, "softmax"))
LOG_SOFTMAX = Op("log_softmax", partial(_check_softmax, "log_softmax"), partial(_lower_softmax, "log_softmax"))
LAYER_NORM, RMS_NORM = _norm_op("layer_norm"), _norm_op("rms_norm")
BATCH_NORM = elementwise_op("batch_norm", _check_batch_norm, _batch_norm_term, _fold_batch_norm)


def checked_epsilon(op: str, eps: Any) -> float:
    value = real(op, "eps", eps)
    if not value >= 0:
        raise ValueError(f"{op}: eps must not be negative, got {eps}")
    return value


@axis_or_dim
def softmax(input: ArrayLike, dim: int = -1) -> Array:
    """Exponentials along `dim`, scaled to add up to 1."""
    return apply(SOFTMAX, operand("softmax", input), dim=integer("softmax", "dim", dim))


@axis_or_dim
def log_softmax(input: ArrayLike, dim: int = -1) -> Array:
    """The logarithm of `softmax`, without its underflow."""
    return apply(LOG_SOFTMAX, operand("log_softmax", input), dim=integer("log_softmax", "dim", dim))


def layer_norm(
    input: ArrayLike,
    normalized_shape: Any,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Array:
    """Zero mean and unit variance over the last axes, whose sizes are `normalized_shape`; then scale and shift."""
    op = "layer_norm"
    shape = integers(op, "normalized_shape", normalized_shape)
    return apply(
        LAYER_NORM,
        operand(op, input),
        optional(op, weight),
        optional(op, bias),
        normalized_shape=shape,
        eps=checked_epsilon(op, eps),
    )


def rms_norm(
    input: ArrayLike, normalized_shape: Any, weight: ArrayLike | None = None, eps: float | None = None
) -> Array:
    """Divide by the root mean square over the last axes, then scale. `eps` defaults to float32's."""
    op = "rms_norm"
    shape = integers(op, "normalized_shape", normalized_shape)
    eps = float(np.finfo(np.float32).eps) if eps is None else checked_epsilon(op, eps)
    return apply(RMS_NORM, operand(op, input), optional(op, weight), normalized_shape=shape, eps=eps)


def batch_norm(
    input: ArrayLike,
    running_mean: ArrayLike,
    running_var: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    eps: float = 1e-5,
) -> Array:
    """Normalise each channel (axis 1) with stored statistics, as in inference."""
    op = "batch_norm"
    required = (operand(op, each) for each in (input, running_mean, running_var))
    return apply(BATCH_NORM, *required, optional(op, weight), optional(op, bias), eps=checked_epsilon(op, eps))
