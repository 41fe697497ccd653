"""Transposed convolution. The outputs that are a whole number of strides apart form an ordinary convolution."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from math import gcd
from typing import Any, NamedTuple

from wgpuops.ops.arguments import (
    Padding,
    checked_shape,
    expect_images,
    expect_shape,
    float_dtype,
    integer,
    padding_sides,
    pair,
)
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, apply, operand, optional
from wgpuops.ops.expression import RESULT, Scalar, Sink, plus
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.convolve import convolve, convolve_phases, has_even_phases, with_vector_channels
from wgpuops.ops.lowering.elementwise import compute, dense_copy
from wgpuops.ops.lowering.gemm import multiply
from wgpuops.ops.lowering.sliding import Pair, Window, batched, channels_last_order
from wgpuops.ops.lowering.spread import can_spread, spread
from wgpuops.ops.node import Op
from wgpuops.ops.view import CHANNELS_LAST, View, dense

_OP = "conv_transpose2d"


def _check(
    x: View,
    weight: View,
    bias: View | None,
    stride: Pair,
    padding: Padding,
    output_padding: Pair,
    groups: int,
    dilation: Pair,
) -> View:
    expect_images(_OP, x)
    if weight.ndim != 4 or 0 in weight.shape[2:] or weight.shape[0] != x.shape[-3] or weight.shape[0] % groups:
        raise ValueError(
            f"{_OP}: weight must have shape (channels, outputs / groups, rows, columns), with channels that divide "
            f"into the groups; got {weight.shape} with groups={groups} for an input of shape {x.shape}"
        )
    outputs = weight.shape[1] * groups
    expect_shape(_OP, "bias", bias, (outputs,))
    if any(extra >= max(steps) for extra, *steps in zip(output_padding, stride, dilation, strict=True)):
        raise ValueError(
            f"{_OP}: output_padding must be below the stride or the dilation, "
            f"got {output_padding} with stride {stride} and dilation {dilation}"
        )
    window = Window((weight.shape[2], weight.shape[3]), stride, dilation)
    size = [
        (old - 1) * stride[axis] + window.reach(axis) + output_padding[axis] - sum(padding[axis])
        for axis, old in enumerate(x.shape[-2:])
    ]
    if any(each < 1 for each in (*size, *x.shape[-2:])):
        raise ValueError(
            f"{_OP}: an input of shape {x.shape} and a {window.kernel} kernel leave no output with padding {padding}"
        )
    order = x.order if x.shape[-3] == outputs == groups else channels_last_order(x.ndim)
    return dense(checked_shape(_OP, (*x.shape[:-3], outputs, *size)), float_dtype(_OP, x, weight, bias), order)


class _Phase(NamedTuple):
    """Along one axis, the convolution that gives every stride-th output from `first`."""

    first: int
    taps: range
    dilation: int
    padding: int


def _phases(window: Window, axis: int, size: int) -> Iterator[_Phase]:
    """Input i and tap k meet at output i * stride + k * dilation - padding. A phase that no tap reaches is left out."""
    kernel, stride, dilation = window.kernel[axis], window.stride[axis], window.dilation[axis]
    common = gcd(stride, dilation)
    for tap in range(min(stride // common, kernel)):
        taps = range(tap, kernel, stride // common)[::-1]
        padding, first = divmod(taps[0] * dilation - window.padding[axis][0], stride)
        if first < size:
            yield _Phase(first, taps, dilation // common, padding)


def _lower(
    builder: Builder,
    sink: Sink,
    x: View,
    weight: View,
    bias: View | None,
    stride: Pair,
    padding: Padding,
    output_padding: Pair,
    groups: int,
    dilation: Pair,
) -> None:
    sink, x = sink.rearrange(batched), batched(x)
    sink = sink.after(plus(RESULT, bias and bias.along(1, sink.view.shape)))
    window, size = Window((weight.shape[2], weight.shape[3]), stride, dilation, padding), sink.view.shape[2:]
    if not weight.size:
        compute(builder, sink, Scalar.of(0.0))
        return
    if x.shape[1] == sink.view.shape[1] == groups and can_spread(builder, sink, x, window):
        spread(builder, sink, x, weight.select(1, 0), window)
        return
    if window == Window(stride, stride) and output_padding == (0, 0) and groups == 1:
        _without_overlap(builder, sink, x, weight)
        return
    if groups == 1 and has_even_phases(builder, sink, x, window):
        convolve_phases(builder, sink, x, weight, window)
        return
    rows, columns = (list(_phases(window, axis, size[axis])) for axis in (0, 1))
    if len(rows) < min(stride[0], size[0]) or len(columns) < min(stride[1], size[1]):
        compute(builder, sink, Scalar.of(0.0))
    if len(rows) * len(columns) > 1:
        x = with_vector_channels(builder, x.unflatten(1, groups))  # Or else each phase would make its own copy.
    for row, column in product(rows, columns):
        part, taps = sink, weight.unflatten(0, groups).swap(1, 2)
        for axis, phase in ((-2, row), (-1, column)):
            part = part.rearrange(partial(View.slice, axis=axis, start=phase.first, stop=None, step=stride[axis]))
            taps = taps.slice(axis, phase.taps.start, None, phase.taps.step)
        kernel, sides = (len(row.taps), len(column.taps)), ((row.padding, 0), (column.padding, 0))
        gathering = Window(kernel, (1, 1), (row.dilation, column.dilation), sides, skips_padding=True)
        convolve(builder, part, x, taps, gathering, groups)


def _without_overlap(builder: Builder, sink: Sink, x: View, weight: View) -> None:
    """With the kernel as large as the stride, each tap is one matrix, and all run as one batch."""
    images, _, height, width = x.shape
    rows, columns = weight.shape[2:]
    matrices = builder.packed(weight, "by tap", lambda: dense_copy(builder, weight.transpose((2, 3, 0, 1))))
    multiply(
        builder,
        sink.rearrange(lambda view: view.unflatten(3, width).unflatten(2, height).transpose((3, 5, 0, 2, 4, 1))),
        x.transpose(CHANNELS_LAST).insert(0, columns).insert(0, rows),
        matrices.insert(2, height).insert(2, images),
    )


CONV_TRANSPOSE2D = Op(_OP, _check, _lower)


def conv_transpose2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Array:
    """Spread each pixel of (N, C, H, W) images through a (C, O / groups, rows, columns) weight.

    `padding` is cropped from the result, and is a number, (height, width) or ((top, bottom), (left, right)).
    """
    return apply(
        CONV_TRANSPOSE2D,
        operand(_OP, input),
        operand(_OP, weight),
        optional(_OP, bias),
        stride=pair(_OP, "stride", stride),
        padding=padding_sides(_OP, padding),
        output_padding=pair(_OP, "output_padding", output_padding, 0),
        groups=integer(_OP, "groups", groups, 1),
        dilation=pair(_OP, "dilation", dilation),
    )
