"""Resizing images, and pooling boxes of them to one size."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wgpuops.ops.arguments import checked_shape, flag, float_dtype, is_several, one_of, pair, real
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import as_array
from wgpuops.ops.dispatch import ArrayLike, apply, operand
from wgpuops.ops.dtypes import BOOL, FLOAT32, INT64, computed_in, wgsl_type
from wgpuops.ops.expression import Expr, Scalar, Sink, cast
from wgpuops.ops.filtering import filtered
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.checks import require
from wgpuops.ops.lowering.elementwise import compute, dense_copy
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.shader import THREADS, launch
from wgpuops.ops.lowering.sliding import planes_fit
from wgpuops.ops.lowering.windows import windows
from wgpuops.ops.node import Op
from wgpuops.ops.view import View, dense
from wgpuops.runtime import OutOfRangeError
from wgpuops.runtime.launch import Fault
from wgpuops.sizes import ceil_div, exceeds, greatest, typical, varies

_TAPS = {"nearest": 1, "nearest-exact": 1, "bilinear": 2, "bicubic": 4}
# The kernel finds a position's whole part in float32, with a margin for three roundings.
MAX_POSITION = 1 << 21
# The square of this fits 32 bits.
MAX_BINS = 65_535
# By the number of taps. A taller strip reuses more rows, and scatters a workgroup's stores more widely.
# Half the bytes leave arithmetic as the limit, and then twice the height pays.
_TALLEST_STRIP = {1: 2, 2: 4, 4: 8}
_TALLEST_SINGLE_COLUMN = 16
# Rows read beyond a position: two taps, and one for rounding.
_MARGIN = 3
# Up to this height plus width, PyTorch's CPU takes another kernel for "nearest", which picks other pixels.
_SMALL_RESULT = 128

_NO_IMAGE = Fault("roi_pool: a box names image ", ", and the number of images is ")

_RealPair = tuple[float, float]


class _Resize(NamedTuple):
    size: tuple[int, int] | None
    scale_factor: _RealPair | None
    mode: str
    align_corners: bool | None
    cubic_a: float
    source_scale: _RealPair | None
    source_offset: _RealPair | None

    def new_size(self, old: int, axis: int) -> int:
        return math.trunc(old * self.scale_factor[axis]) if self.scale_factor else self.size[axis] if self.size else old

    def settled(self, shape: tuple[int, ...]) -> "_Resize":
        """PyTorch drops a factor that leaves an axis as long as it was or, for small "nearest" results, doubles it."""
        if not self.scale_factor or self.mode not in ("nearest", "bilinear") or len(shape) != 4:
            return self
        news, factors = [self.new_size(shape[2 + axis], axis) for axis in range(2)], list(self.scale_factor)
        for axis, factor in enumerate(self.scale_factor):
            whole = math.floor(factor)
            if whole != factor and 0 < whole <= 1 + (self.mode == "nearest") and news[axis] == whole * shape[2 + axis]:
                factors[axis] = whole if self.mode == "bilinear" or news[0] + news[1] <= _SMALL_RESULT else factor
        return self._replace(scale_factor=(factors[0], factors[1]))

    def mapping(self, old: int, axis: int) -> tuple[float, float, bool]:
        """(step, start, centred): index i samples the image at (i + centred / 2) * step + start."""
        new = self.new_size(old, axis)
        step = 1 / self.scale_factor[axis] if self.scale_factor else old / new
        if self.source_scale or self.source_offset:
            return (self.source_scale or (step, step))[axis], (self.source_offset or (0.0, 0.0))[axis], False
        if self.align_corners:
            return (old - 1) / greatest(new - 1, 1), 0.0, False
        return step, 0.0 if _TAPS[self.mode] == 1 else (step - 1) / 2, self.mode == "nearest-exact"


def _expect_batch(op: str, input: View) -> None:
    if input.ndim != 4 or 0 in input.shape[2:]:
        raise ValueError(f"{op}: input must have shape (N, C, H, W) with H and W above zero, got {input.shape}")


def _check_interpolate(input: View, **attributes: Any) -> View:
    resize = _Resize(**attributes)
    _expect_batch("interpolate", input)
    if _TAPS[resize.mode] > 1:
        float_dtype("interpolate", input)
    size = [resize.new_size(old, axis) for axis, old in enumerate(input.shape[2:])]
    if any(each < 1 for each in size):
        raise ValueError(f"interpolate: scale_factor {resize.scale_factor} leaves nothing of shape {input.shape}")
    for axis, old in enumerate(input.shape[2:]):
        step, start, _ = resize.mapping(old, axis)
        reach = greatest(size[axis], abs(start) + abs(step) * (size[axis] - 1))
        if reach > MAX_POSITION:
            raise ValueError(f"interpolate: positions along an axis must be within {MAX_POSITION:,}, got {reach:,.0f}")
    return dense(checked_shape("interpolate", (*input.shape[:2], *size)), input.dtype, input.order)


def _position_params(resize: _Resize, image: View) -> dict[str, float]:
    params: dict[str, float] = {"cubic_a": resize.cubic_a, "zero": 0.0}
    for axis, label in enumerate("yx"):
        step, start, params["centred"] = resize.mapping(image.shape[2 + axis], axis)
        fixed = round(step * 2**32)
        values = {
            "step": step,
            "half_step": step / 2,
            "start": start,
            "step_fraction": fixed,
            "step_residue": step - fixed / 2**32,
            "start_fraction": round(start * 2**32),
        }
        params |= {f"{label}_{name}": value for name, value in values.items()}
    return params


def _lower_interpolate(builder: Builder, sink: Sink, input: View, **attributes: Any) -> None:
    if input.dtype.itemsize == 8:
        # Only the nearest modes take integers, and they move the two words of each alike.
        whole = builder.scratch(sink.view.shape, input.dtype, input.order)
        for word in range(2):
            _lower_interpolate(builder, Sink.into(whole.word(word)), input.word(word), **attributes)
        compute(builder, sink, whole)
        return
    resize = _Resize(**attributes)
    params, (step, start, _) = _position_params(resize, input), resize.mapping(input.shape[2], 0)

    def lower_rows(first: int, stop: int) -> None:
        """Halves the output until it fits a binding, as do the rows that it reads."""
        ends = (first * step + start, stop * step + start)
        top = min(max(math.floor(min(ends)) - _MARGIN, 0), input.shape[2] - 1)
        rows = input.slice(2, top, max(math.floor(max(ends)) + _MARGIN, top) + 1)
        band = sink.rearrange(partial(View.slice, axis=2, start=first, stop=stop))
        if stop - first > 1 and not planes_fit(builder, rows, band.view):
            lower_rows(first, (first + stop) // 2)
            lower_rows((first + stop) // 2, stop)
        else:
            _resize(builder, band, rows, _TAPS[resize.mode], params | {"first_y": first, "first_row": top})

    if planes_fit(builder, input, sink.view):
        _resize(builder, sink, input, _TAPS[resize.mode], params)
    else:
        lower_rows(0, sink.view.shape[2])


def _resize(builder: Builder, sink: Sink, input: View, taps: int, params: dict[str, float]) -> None:
    outer = "bbc" if sink.view.fastest_axis != 1 else "bcc"
    sink, image = sink.rearrange(lambda view: view.insert(2)), input.insert(2)
    for part in windows(builder, Operands.of(image=(image, outer + "YX"), out=(sink, outer + "yx")).merged(), "bc"):
        # Planes of an odd width take one column for each thread, so that neighbouring threads store side by side.
        lane_label = (
            "c" if part.lanes("c") == 4 else "x" if exceeds(part.size("c"), 1) or part.lanes("x") == 4 else None
        )
        together = lane_label == "c" or (lane_label == "x" and not exceeds(part.size("c"), 1))
        height, across = part.size("y"), ceil_div(part.size("x"), 4 if lane_label == "x" else 1)
        columns = part.size("b") * across * part.size("c") // (4 if lane_label == "c" else 1)
        tallest = _TALLEST_STRIP[taps] if lane_label else _TALLEST_SINGLE_COLUMN
        if taps > 1 and input.dtype.itemsize == 2:
            tallest *= 2
        tallest = min(max(typical(columns * height) // (2 * builder.capabilities.parallel_threads), 1), tallest)
        strips = ceil_div(height, tallest)
        launch(
            builder,
            "resize",
            part,
            groups=ceil_div(columns * strips, THREADS),
            lanes={
                name: lane_label for name, each in part.items() if together and lane_label and lane_label in each.labels
            },
            params=params | {"across": across, "strips": strips, "strip_height": ceil_div(height, strips)},
            banded="first_y" in params,
            together=together,
            overlap=lane_label == "x" and taps > 1 and not varies(params["x_step"]) and 0 <= params["x_step"] <= 0.5,
            taps=taps,
            type=wgsl_type(input.dtype),
            lane_label=lane_label,
        )


INTERPOLATE = Op("interpolate", _check_interpolate, _lower_interpolate)


def _antialiased(images: Array, resize: _Resize) -> Array:
    shape, result = _check_interpolate(images._view, **resize._asdict()).shape, images
    for axis in (2, 3):
        old, new = int(images.shape[axis]), int(shape[axis])
        if old != new:
            step = resize.mapping(old, axis - 2)[0] * (new > 1 or not resize.align_corners)
            positions = (np.arange(new) + 0.5) * step - 0.5
            result = filtered(result, axis, positions, _TAPS[resize.mode] // 2, max(step, 1), resize.cubic_a, True)
    return result.astype(images.dtype)


def _real_pair(name: str, value: Any) -> _RealPair | None:
    if value is None:
        return None
    values = [real("interpolate", name, each) for each in (value if is_several(value) else (value, value))]
    if len(values) != 2 or not all(abs(each) < 2**40 for each in values):
        raise ValueError(f"interpolate: {name} must be one or two finite numbers below 2**40, got {value!r}")
    return values[0], values[1]


def interpolate(
    input: ArrayLike,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    *,
    antialias: bool = False,
    cubic_a: float | None = None,
    source_scale: Any = None,
    source_offset: Any = None,
) -> Array:
    """Resize (N, C, H, W) images. `mode` is "nearest", "nearest-exact", "bilinear" or "bicubic".

    `cubic_a=-0.5` gives Catmull-Rom. With `source_scale` or `source_offset`, each a (y, x) pair, output index i samples
    the image at i * scale + offset. `antialias` widens the filter when shrinking, as Pillow does.
    """
    if (size is None) == (scale_factor is None):
        raise ValueError(f"interpolate: give either size or scale_factor, got {size!r} and {scale_factor!r}")
    mode = one_of("interpolate", "mode", mode, tuple(_TAPS))
    align_corners = None if align_corners is None else flag("interpolate", "align_corners", align_corners)
    if align_corners is not None and _TAPS[mode] == 1:
        raise ValueError(f"interpolate: align_corners is only for bilinear and bicubic, got mode {mode!r}")
    if align_corners and (source_scale is not None or source_offset is not None):
        raise ValueError("interpolate: source_scale and source_offset replace align_corners; give one or the other")
    if (antialias := flag("interpolate", "antialias", antialias)) and (
        _TAPS[mode] == 1 or source_scale is not None or source_offset is not None
    ):
        raise ValueError(
            "interpolate: antialias is only for bilinear and bicubic, without source_scale and source_offset"
        )
    resize = _Resize(
        None if size is None else pair("interpolate", "size", size),
        _real_pair("scale_factor", scale_factor),
        mode,
        align_corners,
        real("interpolate", "cubic_a", (-0.5 if antialias else -0.75) if cubic_a is None else cubic_a),
        _real_pair("source_scale", source_scale),
        _real_pair("source_offset", source_offset),
    )
    images = operand("interpolate", input)
    if antialias:
        return _antialiased(as_array("interpolate", images), resize)
    return apply(INTERPOLATE, images, **resize.settled(images.shape)._asdict())


def _check_roi_pool(
    input: View, boxes: View, output_size: tuple[int, int], spatial_scale: float, is_checked: bool
) -> View:
    _expect_batch("roi_pool", input)
    if boxes.ndim != 2 or boxes.shape[1] != 5 or boxes.dtype.kind == "b":
        raise ValueError(
            f"roi_pool: boxes must be numbers of shape (K, 5): image, x1, y1, x2, y2; got {boxes.dtype} {boxes.shape}"
        )
    if boxes.size and not input.shape[0]:
        raise ValueError(f"roi_pool: shape {input.shape} holds no image for the boxes to name")
    if not math.isfinite(spatial_scale):
        raise ValueError(f"roi_pool: spatial_scale must be finite, got {spatial_scale}")
    if max(output_size) > MAX_BINS:
        raise ValueError(f"roi_pool: output_size must be at most {MAX_BINS:,}, got {output_size}")
    shape = checked_shape("roi_pool", (boxes.shape[0], input.shape[1], *output_size))
    return dense(shape, float_dtype("roi_pool", input), (0, 2, 3, 1) if input.fastest_axis == 1 else None)


def _lower_roi_pool(
    builder: Builder,
    sink: Sink,
    input: View,
    boxes: View,
    output_size: tuple[int, int],
    spatial_scale: float,
    is_checked: bool,
) -> None:
    limits, (height, width) = builder.capabilities, input.shape[2:]
    if computed_in(boxes.dtype).itemsize == 8:
        boxes = dense_copy(builder, boxes, dtype=FLOAT32)
    if not is_checked:
        number, count = cast(boxes.select(1, 0), FLOAT32), Scalar.of(input.shape[0])
        holds = Expr("is_at_most(0.0, {0}) & is_less({0}, {1})", (number, count), BOOL)
        unread = Sink.into(builder.scratch(boxes.shape[:1], FLOAT32))
        value = Expr("long_from_float(floor({0}))", (number,), INT64)
        require(builder, unread, number, holds, value, _NO_IMAGE, input.shape[0])
    channels_last = sink.view.fastest_axis == 1
    # A box may be any size, so one bin may be the whole image.
    trips_by_unroll = {unroll: height * (ceil_div(width, unroll) + 2) + 2 for unroll in (4, 8, 64, 256)}
    unroll = next((unroll for unroll, trips in trips_by_unroll.items() if trips <= limits.max_loop_trips), 256)
    trips = trips_by_unroll[unroll]
    for part in windows(builder, Operands.of(images=(input, "NcYX"), boxes=(boxes, "kF"), out=(sink, "kcyx")), "kc"):
        lanes = part.lanes("c") if channels_last else 1
        moves = part.view("out").size // lanes
        turns = max(min(moves // (2 * limits.parallel_threads), 8, limits.max_loop_trips // trips), 1)
        if channels_last:  # Neighbouring threads must still cover a long run of channels.
            turns = min(turns, max(part.size("c") // lanes // 32, 1))
        slots = ceil_div(part.size("c") // lanes, turns)
        launch(
            builder,
            "roi_pool",
            part,
            groups=ceil_div(part.size("k") * math.prod(output_size) * slots, THREADS),
            lanes={"images": "c", "out": "c"} if lanes == 4 else None,
            params={"spatial_scale": spatial_scale, "slots": slots},
            trips=trips,
            channels_last=channels_last,
            width=lanes,
            unroll=unroll,
        )


ROI_POOL = Op("roi_pool", _check_roi_pool, _lower_roi_pool)


def roi_pool(input: ArrayLike, boxes: ArrayLike, output_size: Any, spatial_scale: float = 1.0) -> Array:
    """Max-pool each box, a row of (image, x1, y1, x2, y2), into `output_size` bins.

    A box that names no image raises: now if `boxes` is on the host, and otherwise at the next read or wait.
    """
    images, rows = operand("roi_pool", input), operand("roi_pool", boxes)
    if isinstance(rows, np.ndarray) and rows.ndim == 2 and images.ndim:
        numbers = rows[:, :1]
        if (wrong := numbers[~((numbers >= 0) & (numbers < images.shape[0]))]).size:
            raise OutOfRangeError(_NO_IMAGE.message(wrong[0], images.shape[0]))
    size, scale = pair("roi_pool", "output_size", output_size), real("roi_pool", "spatial_scale", spatial_scale)
    return apply(ROI_POOL, images, rows, output_size=size, spatial_scale=scale, is_checked=isinstance(rows, np.ndarray))
