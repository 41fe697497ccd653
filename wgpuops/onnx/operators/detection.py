"""A detector's boxes, and sampling images on a grid."""

from typing import Any, Literal

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.registry import Static, integers, operator, precise, waited_for
from wgpuops.ops import Array
from wgpuops.ops.boxes import pool_aligned, survivors

_SAMPLINGS = {"linear": "bilinear", "cubic": "bicubic"}


@operator("NonMaxSuppression", waits=True)
def non_max_suppression(
    boxes: Array,
    scores: Array,
    most: Static = None,
    iou_threshold: Static = None,
    score_threshold: Static = None,
    *,
    center_point_box: Literal[0, 1],
) -> Any:
    if scores.ndim != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        raise ValueError(f"expected boxes (N, K, 4) and scores (N, C, K), got {boxes.shape} and {scores.shape}")
    if most is None or most.item() <= 0 or not scores.size:
        return np.zeros((0, 3), np.int64)
    count, threshold = scores.shape[2], 0 if iou_threshold is None else iou_threshold.item()
    if not 0 <= threshold <= 1:
        raise ValueError(f"iou_threshold must be from 0 to 1, got {threshold}")
    if score_threshold is not None:
        scores = ops.where(scores > score_threshold.item(), scores, -np.inf)
        count = int(waited_for((scores > -np.inf).sum(2).max()))
    ranked, order = ops.topk(scores, count, 2)
    first, second = boxes[..., :2], boxes[..., 2:]
    ends = (first - second / 2, first + second / 2) if center_point_box else (first, second)
    corners = ops.concatenate([ops.minimum(*ends), ops.maximum(*ends)], 2)
    kept = survivors(corners[ops.arange(boxes.shape[0])[:, None, None], order], threshold)
    kept = kept if score_threshold is None else kept & (ranked > -np.inf)
    image, kind, rank = ops.nonzero(waited_for(kept & (kept.cumsum(2) <= most.item())))
    return ops.stack([image, kind, order[image, kind, rank]], axis=1)


@operator("RoiAlign")
def roi_align(
    x: Array,
    boxes: Array,
    images: Array,
    *,
    mode: Literal["avg", "max"],
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "output_half_pixel",
) -> Array:
    rows = ops.concatenate([precise(images)[:, None], boxes], 1)
    aligned, how = coordinate_transformation_mode == "half_pixel", "mean" if mode == "avg" else "max"
    return pool_aligned(x, rows, (output_height, output_width), spatial_scale, sampling_ratio, aligned, how)


@operator("GridSample")
def grid_sample(
    x: Array,
    grid: Array,
    *,
    align_corners: int,
    mode: Literal["nearest", "linear", "cubic", "bilinear", "bicubic"],
    padding_mode: Literal["zeros", "border", "reflection"],
) -> Array:
    return ops.grid_sample(x, grid, _SAMPLINGS.get(mode, mode), padding_mode, bool(align_corners))


@operator("AffineGrid")
def affine_grid(theta: Array, size: Static, *, align_corners: int) -> Array:
    images, _, *sides = map(int, integers(size))
    lines = [np.linspace(-1, 1, side) if align_corners else (2 * np.arange(side) + 1) / side - 1 for side in sides]
    if theta.shape != (images, len(sides), len(sides) + 1):
        raise ValueError(f"theta of shape {theta.shape} does not suit the size {integers(size)}")
    columns = precise(theta).reshape(images, *[1] * len(sides), *theta.shape[1:])
    grid: Array = columns[..., -1]
    for axis, line in enumerate(lines):
        grid = grid + columns[..., len(sides) - 1 - axis] * line.astype(np.float32).reshape(
            -1, *[1] * (len(sides) - axis)
        )
    return grid
