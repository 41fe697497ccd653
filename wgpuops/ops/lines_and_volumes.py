"""Convolution and pooling over one spatial axis or three, made of those over two."""

import math
from collections.abc import Callable
from typing import Any

from wgpuops.ops.arguments import expect_shape, float_dtype, integer, integers, one_of, pair
from wgpuops.ops.arranging import laid_along, sliced
from wgpuops.ops.arrays import Array
from wgpuops.ops.convolution import conv2d
from wgpuops.ops.creation import as_array, astype, zeros
from wgpuops.ops.dispatch import ArrayLike
from wgpuops.ops.dtypes import FLOAT32
from wgpuops.ops.padding import pad
from wgpuops.ops.pooling import adaptive_avg_pool2d, avg_pool2d, max_pool2d
from wgpuops.ops.transposed_convolution import conv_transpose2d
from wgpuops.ops.wrappers import composed

_AXES = {1: "L", 3: "D, H, W"}
# What each setting is for an axis that is left alone.
_IDLE: dict[str, Any] = {
    "kernel_size": 1,
    "stride": 1,
    "dilation": 1,
    "padding": (0, 0),
    "output_padding": 0,
    "output_size": None,
}

# For each setting, its value along each spatial axis.
_Geometry = dict[str, tuple[Any, ...]]


def _geometry(op: str, rank: int, **given: Any) -> _Geometry:
    if "kernel_size" in given and given["stride"] is None:
        given["stride"] = given["kernel_size"]
    geometry = {}
    for name, value in given.items():
        if not isinstance(value, tuple | list):
            value = integers(op, name, value)
        if len(value) not in (1, rank):
            raise ValueError(f"{op}: {name} must be one integer, or one for each of ({_AXES[rank]}); got {value!r}")
        geometry[name] = tuple(_setting(op, name, each) for each in value) * (rank // len(value))
    return geometry


def _setting(op: str, name: str, value: Any) -> Any:
    if name == "padding":
        return pair(op, name, value, 0)
    return None if value is None and name == "output_size" else integer(op, name, value, _IDLE[name] or 0)


def _as_width(geometry: _Geometry) -> dict[str, Any]:
    return {name: (_IDLE[name], values[0]) for name, values in geometry.items()}


def _as_height(geometry: _Geometry) -> dict[str, Any]:
    return {name: (values[0], _IDLE[name]) for name, values in geometry.items()}


def _of_planes(geometry: _Geometry) -> dict[str, Any]:
    return {name: values[1:] for name, values in geometry.items()}


def _input(op: str, input: ArrayLike, rank: int) -> Array:
    x = as_array(op, input)
    if x.ndim - rank not in (1, 2):
        raise ValueError(f"{op}: input must have shape (N, C, {_AXES[rank]}) or (C, {_AXES[rank]}), got {x.shape}")
    return x


def _weight(op: str, weight: ArrayLike, rank: int) -> Array:
    held = as_array(op, weight)
    if held.ndim != 2 + rank or 0 in held.shape[2:]:
        raise ValueError(f"{op}: weight must have two axes of channels and {rank} of taps, got shape {held.shape}")
    return held


def _as_row(x: Array) -> Array:
    return x._viewed(x._view.insert(x.ndim - 1))


def _as_line(x: Array) -> Array:
    return x._viewed(x._view.select(x.ndim - 2, 0))


def _convolution_geometry(op: str, weight: Array, stride: Any, padding: Any, dilation: Any) -> _Geometry:
    named = isinstance(padding, str) and one_of(op, "padding", padding, ("same", "valid"))
    geometry = _geometry(op, weight.ndim - 2, stride=stride, padding=0 if named else padding, dilation=dilation)
    if named == "same":
        if max(geometry["stride"]) > 1:
            raise ValueError(f"{op}: padding='same' needs stride 1, got {stride}")
        totals = [(taps - 1) * step for taps, step in zip(weight.shape[2:], geometry["dilation"], strict=True)]
        geometry["padding"] = tuple((total // 2, total - total // 2) for total in totals)
    return geometry


@composed
def conv1d(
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
    """`conv2d` for (N, C, L) signals."""
    x, taps = _input("conv1d", input, 1), _weight("conv1d", weight, 1)
    settings = _as_width(_convolution_geometry("conv1d", taps, stride, padding, dilation))
    return _as_line(conv2d(_as_row(x), _as_row(taps), bias, groups=groups, algorithm=algorithm, **settings))


@composed
def conv3d(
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
    """`conv2d` for (N, C, D, H, W) volumes."""
    op = "conv3d"
    x, taps = _input(op, input, 3), _weight(op, weight, 3)
    geometry = _convolution_geometry(op, taps, stride, padding, dilation)
    step, sides, spacing = (geometry[name][0] for name in ("stride", "padding", "dilation"))
    depth = (x.shape[-3] + sum(sides) - (taps.shape[2] - 1) * spacing - 1) // step + 1
    if depth < 1 or x.shape[-4] != taps.shape[1] * integer(op, "groups", groups, 1):
        raise ValueError(
            f"{op}: a weight of shape {taps.shape} with groups={groups}, dilation {dilation} and padding {padding} "
            f"does not fit an input of shape {x.shape}"
        )
    volumes = x if x.ndim == 5 else x[None]
    volumes = pad(volumes, (0, 0, 0, 0, *sides)) if any(sides) else volumes
    # The planes under a window become channels, so that each plane of the result is one image's convolution.
    (images, channels, _, height, width), strides = volumes.shape, volumes._view.strides
    windows = volumes._view._replace(
        shape=(images, depth, height, width, channels, taps.shape[2]),
        strides=(strides[0], step * strides[2], *strides[3:], strides[1], spacing * strides[2]),
    )
    stacked = volumes._viewed(windows).reshape(images * depth, height, width, channels * taps.shape[2])
    filters = taps.reshape(taps.shape[0], taps.shape[1] * taps.shape[2], *taps.shape[3:])
    planes = conv2d(
        stacked.transpose(0, 3, 1, 2), filters, bias, groups=groups, algorithm=algorithm, **_of_planes(geometry)
    )
    result = planes.reshape(images, depth, *planes.shape[1:]).transpose(0, 2, 1, 3, 4)
    return result if x.ndim == 5 else result[0]


@composed
def conv_transpose1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Array:
    """`conv_transpose2d` for (N, C, L) signals."""
    op = "conv_transpose1d"
    geometry = _geometry(op, 1, stride=stride, padding=padding, output_padding=output_padding, dilation=dilation)
    x, taps = _as_row(_input(op, input, 1)), _as_row(_weight(op, weight, 1))
    return _as_line(conv_transpose2d(x, taps, bias, groups=groups, **_as_width(geometry)))


@composed
def conv_transpose3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Array:
    """`conv_transpose2d` for (N, C, D, H, W) volumes."""
    op = "conv_transpose3d"
    geometry = _geometry(op, 3, stride=stride, padding=padding, output_padding=output_padding, dilation=dilation)
    x, taps, added = _input(op, input, 3), _weight(op, weight, 3), None if bias is None else as_array(op, bias)
    outputs, dtype = taps.shape[1] * integer(op, "groups", groups, 1), float_dtype(op, x._view, taps._view)
    expect_shape(op, "bias", None if added is None else added._view, (outputs,))
    dtype = dtype if added is None else float_dtype(op, x._view, taps._view, added._view)
    step, (before, after), extra, spacing = (values[0] for values in geometry.values())
    volumes = x if x.ndim == 5 else x[None]
    images, channels, depth = volumes.shape[:3]
    reach = (depth - 1) * step + 1
    full = reach + (taps.shape[2] - 1) * spacing + extra
    if extra >= max(step, spacing) or min(depth, full - before - after) < 1:
        raise ValueError(
            f"{op}: shapes {x.shape} and {taps.shape} must leave some output with padding {padding}, and "
            f"output_padding {output_padding} must be below the stride or the dilation"
        )
    # Each plane gives a plane for every tap in depth, and those overlap.
    planes = volumes.transpose(0, 2, 1, 3, 4).reshape(images * depth, channels, *x.shape[-2:])
    filters = astype(taps, FLOAT32, copy=False).reshape(taps.shape[0], taps.shape[1] * taps.shape[2], *taps.shape[3:])
    spread = conv_transpose2d(planes, filters, groups=groups, **_of_planes(geometry))
    sides = spread.shape[2:]
    spread = spread.reshape(images, depth, outputs, taps.shape[2], *sides).transpose(3, 0, 1, 4, 5, 2)
    total = zeros((images, full, *sides, outputs))
    for tap in range(taps.shape[2]):
        total[:, tap * spacing : tap * spacing + reach : step] += spread[tap]
    result = sliced(total, 1, before, full - after).transpose(0, 4, 1, 2, 3)
    result = astype(result if added is None else result + laid_along(added, 1, 5), dtype, copy=False)
    return result if x.ndim == 5 else result[0]


def _pool_lines(op: str, pool: Callable[..., Array], input: ArrayLike, geometry: _Geometry, **options: Any) -> Array:
    return _as_line(pool(_as_row(_input(op, input, 1)), **_as_width(geometry), **options))


def _pool_volumes(op: str, pool: Callable[..., Array], input: ArrayLike, geometry: _Geometry, **options: Any) -> Array:
    """Each plane first, and then in depth."""
    x = _input(op, input, 3)
    leading, depth = x.shape[:-3], x.shape[-3]
    planes = pool(x.reshape(math.prod(leading), depth, *x.shape[-2:]), **_of_planes(geometry), **options)
    sides = planes.shape[2:]
    result = pool(planes.reshape(math.prod(leading), depth, math.prod(sides)), **_as_height(geometry), **options)
    return result.reshape(*leading, result.shape[1], *sides)


@composed
def max_pool1d(
    input: ArrayLike, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> Array:
    """`max_pool2d` for (N, C, L) signals."""
    geometry = _geometry("max_pool1d", 1, kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)
    return _pool_lines("max_pool1d", max_pool2d, input, geometry, ceil_mode=ceil_mode)


@composed
def max_pool3d(
    input: ArrayLike, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> Array:
    """`max_pool2d` for (N, C, D, H, W) volumes."""
    geometry = _geometry("max_pool3d", 3, kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)
    return _pool_volumes("max_pool3d", max_pool2d, input, geometry, ceil_mode=ceil_mode)


@composed
def avg_pool1d(
    input: ArrayLike,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """`avg_pool2d` for (N, C, L) signals."""
    geometry = _geometry("avg_pool1d", 1, kernel_size=kernel_size, stride=stride, padding=padding)
    return _pool_lines(
        "avg_pool1d", avg_pool2d, input, geometry, ceil_mode=ceil_mode, count_include_pad=count_include_pad
    )


@composed
def avg_pool3d(
    input: ArrayLike,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """`avg_pool2d` for (N, C, D, H, W) volumes."""
    op = "avg_pool3d"
    geometry = _geometry(op, 3, kernel_size=kernel_size, stride=stride, padding=padding)
    options = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    if divisor_override is None:
        return _pool_volumes(op, avg_pool2d, input, geometry, **options)
    if not (divisor := integer(op, "divisor_override", divisor_override)):
        raise ValueError(f"{op}: divisor_override must not be 0")
    x = as_array(op, input)
    dtype = float_dtype(op, x._view)
    sums = _pool_volumes(op, avg_pool2d, astype(x, FLOAT32, copy=False), geometry, **options, divisor_override=1)
    return astype(sums / divisor, dtype, copy=False)


@composed
def adaptive_avg_pool1d(input: ArrayLike, output_size: Any) -> Array:
    """`adaptive_avg_pool2d` for (N, C, L) signals."""
    op = "adaptive_avg_pool1d"
    return _pool_lines(op, adaptive_avg_pool2d, input, _geometry(op, 1, output_size=output_size))


@composed
def adaptive_avg_pool3d(input: ArrayLike, output_size: Any) -> Array:
    """`adaptive_avg_pool2d` for (N, C, D, H, W) volumes."""
    op = "adaptive_avg_pool3d"
    return _pool_volumes(op, adaptive_avg_pool2d, input, _geometry(op, 3, output_size=output_size))
