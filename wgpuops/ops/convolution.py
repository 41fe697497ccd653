"""Two-dimensional convolution."""

from typing import Any

from wgpuops.ops.arguments import (
    Padding,
    expect_images,
    expect_shape,
    float_dtype,
    integer,
    one_of,
    padding_sides,
    pair,
)
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import as_array
from wgpuops.ops.dispatch import ArrayLike, Operand, apply, describe, operand, optional
from wgpuops.ops.dtypes import FLOAT16
from wgpuops.ops.expression import RESULT, Sink, plus
from wgpuops.ops.lowering.arithmetics import arithmetics_for
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.convolve import convolve
from wgpuops.ops.lowering.sliding import Pair, Window, batched, channels_last_order
from wgpuops.ops.lowering.winograd import TILE_SIDES, algorithms, can_repair, suits_winograd, winograd
from wgpuops.ops.node import Op
from wgpuops.ops.padding import pad
from wgpuops.ops.quantized import Quantized, float_filter, quantized_linear
from wgpuops.ops.view import View, dense
from wgpuops.sizes import pinned


def _window(weight: View, stride: Pair, padding: Padding | str, dilation: Pair) -> Window:
    window = Window((weight.shape[2], weight.shape[3]), stride, dilation)
    if not isinstance(padding, str):
        return window._replace(padding=padding)
    if padding == "valid":
        return window
    if stride != (1, 1):
        raise ValueError(f"conv2d: padding='same' needs stride 1, got {stride}")
    rows, columns = window.reach(0) - 1, window.reach(1) - 1
    return window._replace(padding=((rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2)))


def _check_conv2d(
    x: View,
    weight: View,
    bias: View | None,
    stride: Pair,
    padding: Padding | str,
    dilation: Pair,
    groups: int,
    algorithm: str,
) -> View:
    expect_images("conv2d", x)
    if weight.ndim != 4 or 0 in weight.shape[2:]:
        raise ValueError(
            f"conv2d: weight must have shape (outputs, channels / groups, rows, columns), got {weight.shape}"
        )
    outputs, channels = weight.shape[:2]
    if x.shape[-3] != channels * groups or outputs % groups:
        raise ValueError(
            f"conv2d: a weight of shape {weight.shape} with groups={groups} needs {channels * groups} input channels "
            f"and outputs that divide into the groups, got an input of shape {x.shape}"
        )
    expect_shape("conv2d", "bias", bias, (outputs,))
    window = _window(weight, stride, padding, dilation)
    if algorithm == "winograd" and not suits_winograd(window):
        raise ValueError(
            "conv2d: algorithm='winograd' needs a 3x3 or 5x5 kernel with stride 1 and dilation 1, "
            f"got a {window.kernel} kernel with stride {stride} and dilation {dilation}"
        )
    size = window.output_size("conv2d", x.shape)
    # A depthwise filter keeps its input's layout; everything else is fastest, and best read next, channels-last.
    order = x.order if channels == 1 and outputs == groups else channels_last_order(x.ndim)
    return dense((*x.shape[:-3], outputs, *size), float_dtype("conv2d", x, weight, bias), order)


def _lower_conv2d(
    builder: Builder,
    sink: Sink,
    x: View,
    weight: View,
    bias: View | None,
    stride: Pair,
    padding: Padding | str,
    dilation: Pair,
    groups: int,
    algorithm: str,
) -> None:
    sink = sink.rearrange(batched)
    sink = sink.after(plus(RESULT, bias and bias.along(1, sink.view.shape)))
    window = _window(weight, stride, padding, dilation)
    if algorithm != "direct":
        if suits_winograd(window):  # Its tables are looked up by the kernel's size.
            window = window._replace(kernel=pinned(window.kernel))
        arithmetics = arithmetics_for(builder.capabilities, x.dtype, weight.dtype)
        offered = algorithms(builder.capabilities, sink.view.shape, weight.shape, window, groups, arithmetics)
        if algorithm == "winograd":
            small_tiles = can_repair(builder.capabilities, weight.shape)
            offered = [name for name in offered if name in TILE_SIDES] or [algorithm if small_tiles else "direct"]
        algorithm = builder.choose("algorithm", offered)
    if algorithm in TILE_SIDES and weight.size:
        winograd(builder, sink, batched(x), weight, window, groups, TILE_SIDES[algorithm])
    else:
        convolve(builder, sink, batched(x), weight, window, groups)


CONV2D = Op("conv2d", _check_conv2d, _lower_conv2d)


def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    *,
    algorithm: str = "auto",
) -> Array:
    """Cross-correlate (N, C, H, W) images with an (O, C / groups, rows, columns) weight.

    `padding` is a number, (height, width), ((top, bottom), (left, right)), "same" or "valid". A 1x1 weight may be a
    `Quantized`. `algorithm="winograd"` takes 3x3 and 5x5 kernels at stride 1; "auto" uses it where it is quicker.
    """
    op = "conv2d"
    named = isinstance(padding, str)
    settings: dict[str, Any] = {
        "stride": pair(op, "stride", stride),
        "padding": one_of(op, "padding", padding, ("same", "valid")) if named else padding_sides(op, padding),
        "dilation": pair(op, "dilation", dilation),
        "groups": integer(op, "groups", groups, 1),
        "algorithm": one_of(op, "algorithm", algorithm, ("auto", "direct", "winograd")),
    }
    if isinstance(weight, Quantized):
        return _quantized_conv2d(operand(op, input), weight, optional(op, bias), settings)
    return apply(CONV2D, operand(op, input), operand(op, weight), optional(op, bias), **settings)


def _quantized_conv2d(x: Operand, weight: Quantized, bias: Operand, settings: dict[str, Any]) -> Array:
    """A 1x1 convolution is `linear` on the pixels that it visits."""
    image, added = describe((x, bias))
    result = CONV2D.check(image, dense((*weight.shape[:2], 1, 1), FLOAT16), added, **settings)
    if settings["groups"] > 1:
        return apply(CONV2D, x, float_filter(x, weight, bias), bias, **settings).astype(result.dtype)
    pixels, padding, (down, across) = as_array("conv2d", x), settings["padding"], settings["stride"]
    if not isinstance(padding, str) and any(sides := (*padding[1], *padding[0])):
        pixels = pad(pixels, sides)
    order = channels_last_order(pixels.ndim)
    mixed = quantized_linear(pixels[..., ::down, ::across].transpose(order), weight, bias)
    return mixed.transpose([order.index(axis) for axis in range(pixels.ndim)])
