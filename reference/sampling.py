"""Sampling images at given points and under boxes, and suppressing boxes."""

import itertools
import math
from typing import Any

import numpy as np

from wgpuops.reference.ordering import argsort
from wgpuops.reference.registry import Tensor, definition, step
from wgpuops.reference.windows import Pair, pair


def _padded(positions: Tensor, size: int, padding_mode: str, aligned: bool) -> Any:
    if padding_mode == "reflection":
        low, span = (0, size - 1) if aligned else (-0.5, size)
        positions = low + span - np.abs((positions - low) % (2 * span) - span) if span else 0 * positions
    return positions if padding_mode == "zeros" else np.clip(positions, 0, size - 1)


def _keys_cubic(distance: Tensor) -> Any:
    near = (1.25 * distance - 2.25) * distance**2 + 1
    return np.where(distance <= 1, near, -0.75 * (distance - 1) * (distance - 2) ** 2)


def _taps(coordinates: Tensor, size: int, mode: str, padding_mode: str, aligned: bool) -> list[tuple[Any, Any]]:
    """The cells that each point reads along one axis, and their weights."""
    # PyTorch finds the nearest cell in float32, and the rounding decides ties.
    real = np.float32 if mode == "nearest" else np.float64
    bounded = np.clip(np.nan_to_num(coordinates), -(2.0**30) / size, 2.0**30 / size).astype(real)
    positions = ((bounded + 1) * real((size - aligned) / 2) - real(0 if aligned else 0.5)).astype(np.float64)
    if mode == "bicubic":
        cells = [np.floor(positions) + shift for shift in (-1, 0, 1, 2)]
        return [(_padded(cell, size, padding_mode, aligned), _keys_cubic(np.abs(positions - cell))) for cell in cells]
    positions = _padded(positions, size, padding_mode, aligned)
    below = np.floor(positions)
    return (
        [(np.rint(positions), 1)]
        if mode == "nearest"
        else [(below, below + 1 - positions), (below + 1, positions - below)]
    )


@definition
def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Any:
    sizes, images = input.shape[2:], np.arange(len(grid)).reshape(-1, *[1] * (grid.ndim - 2))
    axes = [
        _taps(grid[..., -1 - axis], size, mode, padding_mode, bool(align_corners)) for axis, size in enumerate(sizes)
    ]
    total = np.where(np.isnan(grid).any(-1, keepdims=True), np.nan, np.zeros(input.shape[1]))
    for taps in itertools.product(*axes):
        cells, weights = zip(*taps, strict=True)
        inside = np.all([(cell >= 0) & (cell < size) for cell, size in zip(cells, sizes, strict=True)], 0)
        values = np.moveaxis(input, 1, -1)[(images, *(np.where(inside, cell, 0).astype(int) for cell in cells))]
        total += np.where(inside[..., None], values * np.asarray(math.prod(weights))[..., None], 0)
    return np.moveaxis(total, -1, 1)


def _samples(first: Any, last: Any, bins: int, size: int, ratio: int, aligned: bool) -> list[tuple[Any, Any]]:
    """Like `_taps`, for the [bin, sample] positions along one side of a box."""
    length = (last - first if aligned else max(last - first, np.float32(1))) / np.float32(bins)
    count = ratio if ratio > 0 else max(math.ceil(length), 0)
    positions = float(first) + (np.arange(bins)[:, None] + (np.arange(count) + 0.5) / count) * float(length)
    inside, positions = (positions >= -1) & (positions <= size), np.clip(positions, 0, size - 1)
    below = np.floor(positions).astype(int)
    return [(below, (below + 1 - positions) * inside), (np.minimum(below + 1, size - 1), (positions - below) * inside)]


@step
def aligned_pool(
    input: Tensor, boxes: Tensor, output_size: Pair, spatial_scale: float, sampling_ratio: int, aligned: bool, how: str
) -> Any:
    (rows, columns), (height, width) = pair(output_size), input.shape[2:]
    result = np.zeros((len(boxes), input.shape[1], rows, columns))
    for box, pooled in zip(boxes, result, strict=True):
        left, top, right, bottom = box[1:].astype(np.float32) * np.float32(spatial_scale) - np.float32(aligned / 2)
        terms = np.array(
            [
                input[int(box[0])][:, ys[:, :, None, None], xs] * down[:, :, None, None] * across
                for ys, down in _samples(top, bottom, rows, height, sampling_ratio, aligned)
                for xs, across in _samples(left, right, columns, width, sampling_ratio, aligned)
            ]
        )
        if terms.size:
            pooled[...] = terms.sum(0).mean((2, 4)) if how == "mean" else terms.max((0, 3, 5))
    return result


@definition
def roi_align(
    input: Tensor,
    boxes: Tensor,
    output_size: Pair,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Any:
    return aligned_pool(input, boxes, output_size, spatial_scale, sampling_ratio, aligned, "mean")


@step
def survivors(boxes: Tensor, threshold: float) -> Any:
    """Overlaps are worked out in float32, since which side of the threshold one falls on is all that matters."""
    standing = np.ones(boxes.shape[:-1], bool)
    for line in np.ndindex(*boxes.shape[:-2]):
        corners = boxes[line].astype(np.float32)
        areas = (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])
        for index, box in enumerate(corners):
            if standing[line][index]:
                later = corners[index + 1 :]
                sides = np.maximum(np.minimum(later[:, 2:], box[2:]) - np.maximum(later[:, :2], box[:2]), 0)
                both = sides[:, 0] * sides[:, 1]
                standing[line][index + 1 :] &= ~(
                    both / (areas[index] + areas[index + 1 :] - both) > np.float32(threshold)
                )
    return standing


@definition
def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, *, size: int | None = None) -> Any:
    order = argsort(scores, descending=True)
    kept = order[survivors(boxes[order], iou_threshold)]
    return kept if size is None else np.append(kept, np.full(size, -1))[:size]
