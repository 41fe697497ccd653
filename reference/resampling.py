"""Resizing and padding: ops that look each output position up in the input."""

from typing import Any

import numpy as np

from wgpuops.reference.registry import Tensor, definition
from wgpuops.reference.windows import Pair, pair


def _cubic(distance: Tensor, a: float) -> Any:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.where(distance <= 1, near, a * (((distance - 5) * distance + 8) * distance - 4))


def _resample(x: Tensor, source: Tensor, mode: str, cubic_a: float) -> Any:
    """Sample the last axis at the positions `source`, with taps clamped to its ends."""
    below = np.floor(source).astype(int)
    if mode.startswith("nearest"):
        return x.take(below, -1, mode="clip")
    if mode == "bilinear":
        weights = {k: 1 - np.abs(source - below - k) for k in (0, 1)}
    else:
        weights = {k: _cubic(np.abs(source - below - k), cubic_a) for k in (-1, 0, 1, 2)}
    return sum(np.where(weight, x.take(below + k, -1, mode="clip"), 0) * weight for k, weight in weights.items())


def _averaged(x: Tensor, new: int, step: float, mode: str, cubic_a: float) -> Any:
    """The last axis under a filter as wide as the step, cut off at the ends."""
    if new == x.shape[-1]:
        return x
    distance = np.abs(np.arange(x.shape[-1])[:, None] + 0.5 - (np.arange(new) + 0.5) * step) / max(step, 1)
    weights = np.maximum(1 - distance, 0) if mode == "bilinear" else _cubic(np.minimum(distance, 2), cubic_a)
    totals = weights.sum(0)
    return x @ (weights / np.where(totals, totals, 1))


@definition
def interpolate(
    input: Tensor,
    size: Pair | None = None,
    scale_factor: float | tuple[float, float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    *,
    antialias: bool = False,
    cubic_a: float | None = None,
    source_scale: tuple[float, float] | None = None,
    source_offset: tuple[float, float] | None = None,
) -> Any:
    cubic_a = (-0.5 if antialias else -0.75) if cubic_a is None else cubic_a
    news = [
        int(input.shape[axis] * pair(scale_factor)[axis]) if size is None else pair(size)[axis] for axis in (-2, -1)
    ]
    # PyTorch's CPU kernels ignore the factor where an axis grows by these.
    exact_ratios = {"bilinear": [1], "nearest": [1, 2] if sum(news) <= 128 else []}.get(mode, [])
    for axis in (-2, -1):
        old, new = input.shape[axis], news[axis]
        step = 1 / pair(scale_factor)[axis] if size is None and new / old not in exact_ratios else old / new
        if antialias:
            step = (old - 1) / (new - 1) if align_corners and new > 1 else 0 if align_corners else step
            input = _averaged(input.swapaxes(axis, -1), new, step, mode, cubic_a).swapaxes(axis, -1)
            continue
        # PyTorch picks the nearest pixel in float32, and the rounding decides ties.
        real = np.float32 if mode.startswith("nearest") else np.float64
        index = np.arange(new, dtype=real)
        if source_scale is not None or source_offset is not None:
            step = step if source_scale is None else pair(source_scale)[axis]
            source = index * real(step) + real(0 if source_offset is None else pair(source_offset)[axis])
        elif align_corners:
            source = index * real((old - 1) / max(new - 1, 1))
        elif mode == "nearest":
            source = index * real(step)
        else:
            source = (index + 0.5) * real(step) - (0 if mode == "nearest-exact" else 0.5)
        input = _resample(input.swapaxes(axis, -1), source, mode, cubic_a).swapaxes(axis, -1)
    return input


@definition
def pad(input: Tensor, pad: tuple[int, ...], mode: str = "constant", value: float | Tensor | None = None) -> Any:
    widths = np.array([*pad, *[0] * (2 * input.ndim - len(pad))], int).reshape(-1, 2)[::-1]

    def grow(x: Tensor, numpy_mode: Any) -> Any:
        return np.pad(x, np.maximum(widths, 0), numpy_mode)

    def crop(x: Tensor) -> Tensor:
        cuts = np.maximum(-widths, 0)
        return x[tuple(slice(before, size - after) for size, (before, after) in zip(x.shape, cuts, strict=True))]

    if mode == "circular":  # PyTorch crops first in this mode alone.
        return grow(crop(input), "wrap")
    if mode != "constant":
        return crop(grow(input, {"replicate": "edge", "reflect": "reflect"}[mode]))
    fill = np.asarray(0 if value is None else value).astype(input.dtype)
    inside = crop(grow(np.ones(input.shape, bool), "constant"))
    return np.where(inside, crop(grow(input, "constant")), fill[:, None, None] if fill.ndim else fill)
