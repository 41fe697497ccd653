"""Normalising each sample's channels, in groups or one by one."""

from typing import Any

from wgpuops.ops.arguments import expect_shape, flag, float_dtype, integer, real
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, apply, operand, optional
from wgpuops.ops.expression import RESULT, Sink, plus, times
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.rows import normalize_rows
from wgpuops.ops.node import Op
from wgpuops.ops.normalization import batch_norm, checked_epsilon
from wgpuops.ops.view import View, dense
from wgpuops.ops.wrappers import composed


def _check(x: View, weight: View | None, bias: View | None, num_groups: int, eps: float) -> View:
    op = "group_norm"
    if x.ndim < 2 or x.shape[1] % num_groups:
        raise ValueError(f"{op}: input must have shape (N, C, ...) with C a multiple of {num_groups}, got {x.shape}")
    expect_shape(op, "weight", weight, x.shape[1:2])
    expect_shape(op, "bias", bias, x.shape[1:2])
    float_dtype(op, x, weight, bias)
    return dense(x.shape, x.dtype, x.order)


def _lower(
    builder: Builder, sink: Sink, x: View, weight: View | None, bias: View | None, num_groups: int, eps: float
) -> None:
    scaled = plus(times(RESULT, weight and weight.along(1, x.shape)), bias and bias.along(1, x.shape))
    grouped = sink.after(scaled).rearrange(lambda view: view.unflatten(1, num_groups))
    normalize_rows(builder, grouped, x.unflatten(1, num_groups), range(2, x.ndim + 1), "layer_norm", eps)


GROUP_NORM = Op("group_norm", _check, _lower)


def group_norm(
    input: ArrayLike, num_groups: int, weight: ArrayLike | None = None, bias: ArrayLike | None = None, eps: float = 1e-5
) -> Array:
    """Zero mean and unit variance in each group of a sample's channels (axis 1); then scale and shift each channel."""
    op = "group_norm"
    arrays = operand(op, input), optional(op, weight), optional(op, bias)
    return apply(GROUP_NORM, *arrays, num_groups=integer(op, "num_groups", num_groups, 1), eps=checked_epsilon(op, eps))


@composed
def instance_norm(
    input: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    use_input_stats: bool = True,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Array:
    """`group_norm` with one channel in each group or, without `use_input_stats`, `batch_norm`. Inference only."""
    op, x = "instance_norm", operand("instance_norm", input)
    if not flag(op, "use_input_stats", use_input_stats):
        return batch_norm(x, running_mean, running_var, weight, bias, eps=eps)
    if (running_mean is not None or running_var is not None) and real(op, "momentum", momentum):
        raise ValueError(f"{op}: updating the running statistics is training; leave them out, or use_input_stats=False")
    if x.ndim < 3:
        raise ValueError(f"{op}: input must have shape (N, C, ...) with a spatial axis or more, got {x.shape}")
    return group_norm(x, max(x.shape[1], 1), weight, bias, eps)
