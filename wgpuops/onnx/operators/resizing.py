"""Resize and Upsample. The host works out where each output samples, and picks the cheapest op that samples there."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.nearest_pixels import HALVES, MOST_PIXELS, nearest_pixels
from wgpuops.onnx.operators.registry import HostArray, Static, integers, laid_along, moved_last, operator, precise
from wgpuops.ops import Array
from wgpuops.ops.arguments import axis_indices, checked_shape
from wgpuops.ops.filtering import filtered
from wgpuops.sizes import greatest, pinned, rounded_to, same, varies

Coordinates = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]  # fmt: skip
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]

_RADIUS = {"linear": 1, "cubic": 2}
_INTERPOLATIONS = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
# Scales are float32, so a position this close to a tie, relative to its size, is meant to be one.
_TIE = 2.0**-23
# ONNX Runtime takes a fraction this close to a half for one.
_HALFWAY = 1e-6
# How far past a pixel a position may lie, and still pick it.
_REACH = {"floor": 1, "ceil": 0, "round_prefer_floor": 0.5 + _HALFWAY, "round_prefer_ceil": 0.5 - _HALFWAY}
# Up to this many outputs, float32 keeps the positions of a whole enlargement well apart from the pixels' edges.
_MOST_REPEATED = 1 << 18


class _Line(NamedTuple):
    """Along `axis`, output i of `new` samples the `old` inputs at i * step + start."""

    axis: int
    old: int
    new: int
    scale: float
    step: float = 1.0
    start: float = 0.0

    @property
    def positions(self) -> HostArray:
        return np.arange(self.new) * self.step + self.start

    @property
    def slack(self) -> HostArray:
        slack: HostArray = (np.abs(self.positions) + 1) * _TIE
        return slack

    def placed(self, mode: str, low: float, high: float) -> "_Line":
        step, steps = 1 / self.scale, greatest(self.new - 1, 1)
        centred = (step - 1) / 2
        if mode == "tf_crop_and_resize":
            start = (low if self.new > 1 else (low + high) / 2) * (self.old - 1)
            return self._replace(step=(high - low) * (self.old - 1) / steps, start=start)
        if mode == "align_corners":
            return self._replace(step=(self.old - 1) / steps)
        starts = {
            "half_pixel": centred,
            "half_pixel_symmetric": centred + (self.old - self.new * step) / 2,
            "pytorch_half_pixel": centred if self.new > 1 else 0.0,
            "tf_half_pixel_for_nn": step / 2,
            "asymmetric": 0.0,
        }
        return self._replace(step=step, start=starts[mode])


def _lines(x: Array, axes: Sequence[int], scales: Any, sizes: Any, policy: str) -> list[_Line]:
    given = [each for each in (scales, sizes) if each is not None and np.size(each)]
    if len(given) != 1 or np.size(given[0]) != len(axes):
        raise ValueError(f"expected either scales or sizes, {len(axes)} of them, got {scales} and {sizes}")
    olds = [x.shape[axis] for axis in axes]
    if given[0] is scales:
        if not (np.isfinite(scales) & (np.asarray(scales) > 0)).all():
            raise ValueError(f"scales must be above zero, got {scales}")
        factors = np.ravel(scales).tolist()
        products = (rounded_to(32, old) * rounded_to(32, factor) for old, factor in zip(olds, factors, strict=True))
        news = [math.floor(rounded_to(32, each)) for each in products]
    else:
        news = integers(sizes)
        factors = [new / old if old else 1.0 for new, old in zip(news, olds, strict=True)]
        if policy != "stretch":
            factors = [(min if policy == "not_larger" else max)(factors)] * len(axes)
            news = [math.floor(old * factors[0] + 0.5) for old in olds]
    return list(map(_Line, axes, olds, checked_shape("Resize", news), factors))


def _rounded_positions(line: _Line, mode: str) -> HostArray:
    """In ONNX Runtime's float32 steps, whose rounding decides which of two pixels is the nearest."""
    index, scale = np.arange(line.new, dtype=np.float32), np.float32(line.scale)
    if mode == "align_corners":
        return index * (line.old - 1) / max(line.new - 1, 1)
    if mode == "asymmetric" or (mode == "pytorch_half_pixel" and line.new == 1):
        return index / scale
    if mode == "half_pixel_symmetric":
        offset = np.float32(line.old / 2) * (1 - line.new / (scale * line.old))
        return (offset + (index.astype(np.float64) + 0.5) / scale - 0.5).astype(np.float32)
    if mode == "tf_crop_and_resize":
        return line.positions.astype(np.float32)
    return (index + 0.5) / scale - (0 if mode == "tf_half_pixel_for_nn" else 0.5)


def _nearest(line: _Line, mode: str, rounding: str) -> HostArray:
    positions = _rounded_positions(line, mode)
    below = np.floor(positions)
    picks: HostArray = np.clip(below + (positions - below > _REACH[rounding]), 0, line.old - 1).astype(np.int64)
    return picks


def _flooring_to(picks: HostArray, line: _Line) -> _Line | None:
    """A line whose positions, rounded down, are `picks` with room to spare for the GPU's float32."""
    steps = np.arange(line.new) * line.step
    lowest = np.max(picks - steps, where=picks > 0, initial=line.start - 1)
    highest = np.min(picks + 1 - steps, where=picks < line.old - 1, initial=line.start + 2)
    return line._replace(start=float(lowest + highest) / 2) if highest - lowest > 8 * line.slack.max() else None


def _nearest_way(line: _Line, mode: str, rounding: str) -> _Line | Any:
    """A line to sample by rounding down, or else the pixels to take."""
    if varies(line) and mode in HALVES and 1 < line.new <= MOST_PIXELS:
        times = line.scale
        if varies(times) or times % 1 or not same(line.new, line.old * int(times)) or line.new > _MOST_REPEATED:
            return nearest_pixels(line.old, line.new, times, mode, _REACH[rounding])
        # Each pixel is repeated alike, so a short line shows where to start.
        found = _nearest_way(line._replace(old=4, new=4 * int(times)), mode, rounding)
        if isinstance(found, _Line):
            return line._replace(start=found.start)
    line = pinned(line)
    picks = _nearest(line, mode, rounding)
    return _flooring_to(picks, line) or picks


def _interpolate(x: Array, lines: Sequence[_Line], mode: str, cubic_a: float) -> Array:
    """One or two axes in one dispatch."""

    def resize(images: Array) -> Array:
        outer = images.shape[: -len(lines)]
        rows, columns = lines if len(lines) == 2 else (_Line(0, 1, 1, 1.0), lines[0])
        result = ops.interpolate(
            images.reshape(math.prod(outer[:1]), math.prod(outer[1:]), rows.old, columns.old),
            (rows.new, columns.new),
            mode=_INTERPOLATIONS[mode],
            cubic_a=cubic_a,
            source_scale=(rows.step, columns.step),
            source_offset=(rows.start, columns.start),
        )
        return result.reshape((*outer, *(line.new for line in lines)))

    return moved_last(x, [line.axis for line in lines], resize)


@operator("Resize", "Upsample")
def resize(
    x: Array,
    roi: Static = None,
    scales: Static = None,
    sizes: Static = None,
    *,
    mode: Literal["nearest", "linear", "cubic"],
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: Coordinates = "asymmetric",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    nearest_mode: Rounding = "floor",
    opset: int,
) -> Array:
    if opset < 11 and scales is None:
        roi, scales = None, roi
    axes = range(x.ndim) if axes is None else axis_indices("Resize", axes, x.shape)
    crops = coordinate_transformation_mode == "tf_crop_and_resize" and roi is not None and np.size(roi)
    bounds = np.reshape(roi, (2, len(axes))).T.tolist() if crops else [(0.0, 1.0)] * len(axes)
    lines = sorted(_lines(x, axes, scales, sizes, keep_aspect_ratio_policy))
    news = {line.axis: line.new for line in lines}
    shape = checked_shape("Resize", [news.get(axis, size) for axis, size in enumerate(x.shape)])
    if 0 in shape:
        return ops.zeros(shape, x.dtype)
    if shape == x.shape and not crops:  # As in ONNX Runtime, whatever the scales.
        return x
    lines = [
        line.placed(coordinate_transformation_mode, *bounds[axes.index(line.axis)])
        for line in lines
        if line.old != line.new or line.scale != 1 or tuple(bounds[axes.index(line.axis)]) != (0, 1)
    ]

    result, direct = x if mode == "nearest" or (x.dtype.kind == "f" and len(lines) < 3) else precise(x), []
    for line in lines:
        if mode == "nearest":
            # Opset 10 has no nearest_mode; ONNX Runtime rounds down when enlarging and up when shrinking.
            rounding = "ceil" if opset < 11 and line.scale < 1 else nearest_mode
            if isinstance(way := _nearest_way(line, coordinate_transformation_mode, rounding), _Line):
                direct.append(way)
            else:
                result = ops.take(result, way, line.axis)
        elif exclude_outside or (antialias and line.scale < 1):
            stretch = max(1 / line.scale, 1.0) if antialias else 1.0
            result = filtered(
                result, line.axis, line.positions, _RADIUS[mode], stretch, cubic_coeff_a, bool(exclude_outside)
            )
        else:
            direct.append(line)
    for first in range(0, len(direct), 2):
        result = _interpolate(result, direct[first : first + 2], mode, cubic_coeff_a)

    if x.dtype.kind in "iu" and mode != "nearest":
        result = ops.clip(ops.round(result), *(float(getattr(np.iinfo(x.dtype), end)) for end in ("min", "max")))
    for line in lines if crops else ():
        outside = (line.positions < -line.slack) | (line.positions > line.old - 1 + line.slack)
        if outside.any():
            result = ops.where(
                outside.reshape(laid_along(line.axis, x.ndim)), x.dtype.type(extrapolation_value), result
            )
    return result
