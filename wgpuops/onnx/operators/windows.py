"""Convolutions and pools. A pool over one spatial axis becomes one over two, and a pool over three becomes two."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.quantization import less_zero_point, requantized
from wgpuops.onnx.operators.registry import HostArray, laid_along, operator, precise
from wgpuops.ops import Array
from wgpuops.sizes import ceil_div

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
Sizes = Sequence[int] | None


class _Axis(NamedTuple):
    """How a window moves along one spatial axis."""

    size: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def padded_by(self, total: int, auto_pad: str) -> "_Axis":
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        return self._replace(before=before, after=total - before)

    def count(self, ceil_mode: int) -> int:
        room = self.size + self.before + self.after - self.reach
        steps = ceil_div(room, self.stride) if ceil_mode else room // self.stride
        return steps + 1 - (bool(ceil_mode) and steps * self.stride >= self.size + self.before)

    def taps(self, ceil_mode: int) -> HostArray:
        """The position of each tap of each window."""
        starts = np.arange(self.count(ceil_mode)) * self.stride - self.before
        return starts[:, None] + np.arange(self.kernel) * self.dilation

    def covering(self, ceil_mode: int) -> "_Axis":
        """Padded just enough for the last window to fit."""
        end = (self.count(ceil_mode) - 1) * self.stride + self.reach
        return self._replace(after=max(end - self.size - self.before, 0))

    @property
    def suits_library_pools(self) -> bool:
        return self.before + self.after <= self.reach and max(self.before, self.after) < self.reach


def _axes(x: Array, kernel: Sequence[int], strides: Sizes, dilations: Sizes, pads: Sizes, auto_pad: str) -> list[_Axis]:
    rank = len(kernel)
    pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * rank
    columns = (x.shape[2:], kernel, strides or [1] * rank, dilations or [1] * rank, pads[:rank], pads[rank:])
    if not rank or any(len(column) != rank for column in columns) or min(itertools.chain(*columns[1:4])) < 1:
        raise ValueError(
            f"a kernel of shape {tuple(kernel)} with strides {strides}, dilations {dilations} and pads {pads} "
            f"does not suit an input of shape {x.shape}"
        )
    axes = list(itertools.starmap(_Axis, zip(*columns, strict=True)))
    if auto_pad.startswith("SAME"):
        ends = [(ceil_div(axis.size, axis.stride) - 1) * axis.stride + axis.reach for axis in axes]
        return [axis.padded_by(max(end - axis.size, 0), auto_pad) for axis, end in zip(axes, ends, strict=True)]
    return axes


def _geometry(axes: Sequence[_Axis]) -> dict[str, Any]:
    return {"stride": [axis.stride for axis in axes], "padding": [(axis.before, axis.after) for axis in axes]}


def _dilation(axes: Sequence[_Axis]) -> list[int]:
    return [axis.dilation for axis in axes]


def _refuse_past_three(attributes: Mapping[str, Any], constants: Sequence[HostArray | None]) -> str | None:
    weight = constants[1] if len(constants) > 1 else None
    rank = len(attributes.get("kernel_shape", ())) if weight is None else weight.ndim - 2
    return f"{rank} spatial axes" if rank > 3 else None


@operator("Conv", refusal=_refuse_past_three)
def conv(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    auto_pad: AutoPad,
    group: int,
    dilations: Sizes = None,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Array:
    return _convolve(x, weight, bias, _axes(x, weight.shape[2:], strides, dilations, pads, auto_pad), groups=group)


def _convolve(x: Array, weight: Array, bias: Array | None, axes: Sequence[_Axis], **settings: Any) -> Array:
    function: Any = (ops.conv1d, ops.conv2d, ops.conv3d)[len(axes) - 1]
    result: Array = function(x, weight, bias, **_geometry(axes), dilation=_dilation(axes), **settings)
    return result


@operator("ConvInteger", refusal=_refuse_past_three)
def integer_conv(
    x: Array,
    weight: Array,
    x_zero: Array | None = None,
    weight_zero: Array | None = None,
    *,
    auto_pad: AutoPad,
    group: int,
    dilations: Sizes = None,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Array:
    """In float32, a few bits of the input at a time, so that every sum is a whole number which that holds exactly."""
    axes = _axes(x, weight.shape[2:], strides, dilations, pads, auto_pad)
    x = less_zero_point(x, x_zero)
    weight = precise(
        less_zero_point(weight, None if weight_zero is None else weight_zero.reshape(laid_along(0, weight.ndim)))
    )
    bits = 16 - (math.prod(weight.shape[1:]) - 1).bit_length()
    if bits < 1:
        raise ValueError(f"a filter may have at most 32,768 weights, got shape {weight.shape}")
    total = ops.zeros((), np.int32)
    for shift in range(0, 8, bits):
        digits = x // (1 << shift) if shift + bits >= 8 else x // (1 << shift) % (1 << bits)
        sums = _convolve(precise(digits), weight, None, axes, groups=group, algorithm="direct")
        total = total + sums.astype(np.int32) * (1 << shift)
    return total


@operator("QLinearConv")
def quantized_conv(
    x: Array,
    x_scale: Array,
    x_zero: Array,
    weight: Array,
    weight_scale: Array,
    weight_zero: Array,
    scale: Array,
    zero: Array,
    bias: Array | None = None,
    *,
    auto_pad: AutoPad,
    group: int,
    dilations: Sizes = None,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Array:
    geometry = {"dilations": dilations, "pads": pads, "strides": strides}
    sums = integer_conv(x, weight, x_zero, weight_zero, auto_pad=auto_pad, group=group, **geometry)
    by_channel = laid_along(1, x.ndim)
    sums = sums if bias is None else sums + bias.reshape(by_channel)
    return requantized(sums, (precise(x_scale) * weight_scale / scale).reshape(by_channel), zero)


@operator("ConvTranspose", refusal=_refuse_past_three)
def conv_transpose(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    auto_pad: AutoPad,
    group: int,
    dilations: Sizes = None,
    kernel_shape: Sizes = None,
    output_padding: Sizes = None,
    output_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Array:
    axes = _axes(x, weight.shape[2:], strides, dilations, pads, auto_pad)
    extras = output_padding or [0] * len(axes)
    if auto_pad.startswith("SAME") and not output_shape:
        output_shape = [axis.size * axis.stride for axis in axes]
    for index, (axis, extra) in enumerate(zip(axes, extras, strict=True)):
        if output_shape:
            total = (axis.size - 1) * axis.stride + axis.reach + extra - output_shape[index - len(axes)]
            axis = axis.padded_by(total, auto_pad) if total >= 0 else axis._replace(before=0, after=total)
        axes[index] = axis._replace(after=axis.after - extra)
    # Padding crops the result, so what is left below zero extends it.
    extras = [max(-axis.after, 0) for axis in axes]
    axes = [axis._replace(after=max(axis.after, 0)) for axis in axes]
    settings = {**_geometry(axes), "dilation": _dilation(axes), "groups": group}
    function: Any = (ops.conv_transpose1d, ops.conv_transpose2d, ops.conv_transpose3d)[len(axes) - 1]
    if all(extra < axis.stride for extra, axis in zip(extras, axes, strict=True)):
        direct: Array = function(x, weight, bias, output_padding=extras, **settings)
        return direct
    result = ops.pad(function(precise(x), weight, **settings), [side for extra in extras[::-1] for side in (0, extra)])
    return result if bias is None else result + bias.reshape(laid_along(1, result.ndim))


def _separably(pool: Callable[[Array, Sequence[_Axis]], Array], x: Array, axes: Sequence[_Axis]) -> Array:
    if len(axes) == 1:
        return pool(x[:, :, None], [_Axis(1), *axes])[:, :, 0]
    if len(axes) == 2:
        return pool(x, axes)
    images, channels, depth = x.shape[:3]
    planes = pool(x.reshape(images, channels * depth, *x.shape[3:]), axes[1:])
    area = math.prod(planes.shape[2:])
    result = pool(planes.reshape(images, channels, depth, area), [axes[0], _Axis(area)])
    return result.reshape(*result.shape[:3], *planes.shape[2:])


def _padded(x: Array, axes: Sequence[_Axis], ceil_mode: int) -> Array:
    """Surrounded by the least value there is."""
    sides = [side for axis in reversed(axes) for side in (axis.before, axis.covering(ceil_mode).after)]
    return ops.pad(x, sides, value=-np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)


def _positions_of(result: Array, x: Array, axes: Sequence[_Axis], ceil_mode: int, storage_order: int) -> Array:
    """Where in the flattened input each window's first largest value is."""
    sizes = x.shape[2:]
    plane = np.arange(math.prod(sizes)).reshape(sizes, order="F" if storage_order else "C")
    plane = np.pad(plane, [(axis.before, axis.covering(ceil_mode).after) for axis in axes], constant_values=-1)
    padded, found = _padded(x, axes, ceil_mode), ops.zeros((), np.int32)
    for tap in itertools.product(*(reversed(range(0, axis.reach, axis.dilation)) for axis in axes)):
        key = [
            slice(start, start + (count - 1) * axis.stride + 1, axis.stride)
            for start, count, axis in zip(tap, result.shape[2:], axes, strict=True)
        ]
        values, places = padded[(..., *key)], plane[tuple(key)]
        found = ops.where(((values == result) | ops.isnan(values)) & (places >= 0), places, found)
    return found + np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * len(axes)) * math.prod(sizes)


@operator("MaxPool", refusal=_refuse_past_three)
def max_pool(
    x: Array,
    *,
    auto_pad: AutoPad,
    kernel_shape: Sequence[int],
    ceil_mode: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    storage_order: int = 0,
    strides: Sizes = None,
    outputs: int,
) -> Any:
    rounds_up = ceil_mode and auto_pad == "NOTSET"

    def pool(x: Array, axes: Sequence[_Axis]) -> Array:
        kernel, geometry = [axis.kernel for axis in axes], _geometry(axes)
        if all(axis.suits_library_pools for axis in axes):
            return ops.max_pool2d(x, kernel, **geometry, dilation=_dilation(axes), ceil_mode=bool(rounds_up))
        return ops.max_pool2d(_padded(x, axes, rounds_up), kernel, geometry["stride"], dilation=_dilation(axes))

    axes = _axes(x, kernel_shape, strides, dilations, pads, auto_pad)
    result = _separably(pool, x, axes)
    return result if outputs == 1 else (result, _positions_of(result, x, axes, rounds_up, storage_order))


def _window_sums(x: Array, axes: Sequence[_Axis], ceil_mode: int) -> Array:
    """For any padding and dilation: a depthwise convolution with ones."""
    axes, channels = [axis.covering(ceil_mode) for axis in axes], x.shape[1]
    ones = ops.ones((channels, 1, *(axis.kernel for axis in axes)))
    return _convolve(x, ones, None, axes, groups=channels)


@operator("AveragePool", refusal=_refuse_past_three)
def average_pool(
    x: Array,
    *,
    auto_pad: AutoPad,
    count_include_pad: int,
    kernel_shape: Sequence[int],
    ceil_mode: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Array:
    rounds_up = ceil_mode and auto_pad == "NOTSET"

    def pool(x: Array, axes: Sequence[_Axis]) -> Array:
        if all(axis.suits_library_pools and axis.dilation == 1 for axis in axes):
            settings = {"ceil_mode": bool(rounds_up), "count_include_pad": bool(count_include_pad)}
            return ops.avg_pool2d(x, [axis.kernel for axis in axes], **_geometry(axes), **settings)
        result = _window_sums(x, axes, rounds_up)
        for index, axis in enumerate(axes):
            taps = axis.taps(rounds_up)
            counted = taps < axis.size + axis.after if count_include_pad else (taps >= 0) & (taps < axis.size)
            result = result / np.maximum(counted.sum(1), 1).astype(np.float32).reshape(laid_along(2 + index, 4))
        return result

    axes = _axes(x, kernel_shape, strides, dilations, pads, auto_pad)
    return _separably(pool, precise(x) if len(axes) == 3 else x, axes)


@operator("LpPool", refusal=_refuse_past_three)
def lp_pool(
    x: Array,
    *,
    auto_pad: AutoPad,
    kernel_shape: Sequence[int],
    p: int,
    ceil_mode: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Array:
    axes, rounds_up = _axes(x, kernel_shape, strides, dilations, pads, auto_pad), ceil_mode and auto_pad == "NOTSET"
    return _separably(lambda x, axes: _window_sums(x, axes, rounds_up), abs(precise(x)) ** p, axes) ** (1 / p)


@operator("MaxRoiPool")
def max_roi_pool(x: Array, boxes: Array, *, pooled_shape: Sequence[int], spatial_scale: float) -> Array:
    return ops.roi_pool(x, boxes, pooled_shape, spatial_scale)
