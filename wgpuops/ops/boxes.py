"""A detector's boxes: suppressing those that overlap a better one, and pooling an image under each."""

import math
from typing import Any

import numpy as np

from wgpuops.ops.arguments import checked_shape, flag, float_dtype, integer, pair, real
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import as_array, astype
from wgpuops.ops.dispatch import ArrayLike, apply, operand
from wgpuops.ops.dtypes import BOOL, FLOAT32, INT32, INT64
from wgpuops.ops.expression import Expr, Scalar, Sink
from wgpuops.ops.gathering import concatenate, take
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.checks import require
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.shader import THREADS, launch
from wgpuops.ops.lowering.windows import windows
from wgpuops.ops.masks import true_positions
from wgpuops.ops.node import Op
from wgpuops.ops.padding import pad
from wgpuops.ops.sorting import argsort
from wgpuops.ops.view import View, dense
from wgpuops.ops.wrappers import composed
from wgpuops.runtime.launch import Fault
from wgpuops.sizes import ceil_div

# Every pair may be compared, so ten times as many would take minutes.
MAX_BOXES = 1 << 20
_MOST_SAMPLES = 1 << 20

_NO_IMAGE = Fault("roi_align: a box names image ", ", and the number of images is ")
_TOO_LARGE = Fault("roi_align: a box is too large or not finite: one bin takes ", " samples, and the limit is ")


def _check_survivors(boxes: View, threshold: float) -> View:
    if boxes.ndim < 2 or boxes.shape[-1] != 4 or boxes.shape[-2] > MAX_BOXES:
        raise ValueError(f"nms: boxes must have shape (N, 4) with N at most {MAX_BOXES:,}, got {boxes.shape}")
    if not threshold >= 0:
        raise ValueError(f"nms: iou_threshold must not be negative, got {threshold}")
    return dense(boxes.shape[:-1], BOOL)


def _lower_survivors(builder: Builder, sink: Sink, boxes: View, threshold: float) -> None:
    sink, boxes, sets = sink.rearrange(lambda view: view.insert(0)), boxes.insert(0), "o" * (boxes.ndim - 1)
    standing = builder.scratch(sink.view.shape, INT32)
    operands = Operands.of(
        boxes=(boxes, f"{sets}rF"), standing=(Sink(standing, standing), f"{sets}r"), out=(sink, f"{sets}r")
    )
    for part in windows(builder, operands.merged(), "o"):
        blocks = ceil_div(part.size("r"), THREADS)
        for block in range(blocks):
            params = {"first": block * THREADS, "blocks": blocks - block, "threshold": threshold, "zero": 0.0}
            groups = part.size("o") * (blocks - block)
            launch(builder, "suppress", part, groups=groups, params=params, flops=32 * groups * THREADS**2)


SURVIVORS = Op("survivors", _check_survivors, _lower_survivors)


def _in_floats(op: str, boxes: ArrayLike) -> Array:
    held = as_array(op, boxes)
    return held if held.dtype.kind == "f" else astype(held, FLOAT32)


def survivors(boxes: ArrayLike, iou_threshold: float) -> Array:
    """Whether each of the (..., N, 4) boxes, which come best first, overlaps no earlier survivor by more than that."""
    return apply(SURVIVORS, _in_floats("nms", boxes), threshold=real("nms", "iou_threshold", iou_threshold))


@composed
def nms(boxes: ArrayLike, scores: ArrayLike, iou_threshold: float, *, size: int | None = None) -> Array:
    """The indices, best first, of the (x1, y1, x2, y2) boxes that overlap no better survivor by more than that.

    With `size` there are that many, cut short or filled up with -1.
    """
    op = "nms"
    corners, values = operand(op, boxes), operand(op, scores)
    if values.ndim != 1 or corners.shape != (values.size, 4):
        raise ValueError(
            f"{op}: boxes and scores must have shapes (N, 4) and (N,), got {corners.shape}, {values.shape}"
        )
    order = argsort(values, descending=True)
    kept = true_positions(op, survivors(take(corners, order, 0), iou_threshold), size)
    return take(order if size is None else pad(order, (0, 1), value=-1), kept, 0)


def _check_align(x: View, boxes: View, output_size: tuple[int, int], spatial_scale: float, **settings: Any) -> View:
    op = "roi_align"
    if x.ndim != 4 or 0 in x.shape[2:] or (boxes.size and not x.shape[0]):
        raise ValueError(f"{op}: input must have shape (N, C, H, W) with some image for the boxes, got {x.shape}")
    if boxes.ndim != 2 or boxes.shape[1] != 5:
        raise ValueError(f"{op}: boxes must have shape (K, 5): image, x1, y1, x2, y2; got {boxes.shape}")
    if not math.isfinite(spatial_scale):
        raise ValueError(f"{op}: spatial_scale must be finite, got {spatial_scale}")
    shape = checked_shape(op, (boxes.shape[0], x.shape[1], *output_size))
    return dense(shape, float_dtype(op, x), (0, 2, 3, 1) if x.fastest_axis == 1 else None)


def _lower_align(
    builder: Builder,
    sink: Sink,
    x: View,
    boxes: View,
    output_size: tuple[int, int],
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    how: str,
) -> None:
    # Each row of samples may cost a loop two more trips.
    most = min(builder.capabilities.max_loop_trips // 4, _MOST_SAMPLES)
    channels_last = sink.view.fastest_axis == 1
    params = {
        "spatial_scale": spatial_scale,
        "shift": 0.5 if aligned else 0.0,
        "least_size": -float(np.finfo(FLOAT32).max) if aligned else 1.0,
        "sampling_ratio": sampling_ratio,
        "most_samples": most,
        "zero": 0.0,
    }
    number, unread = boxes.select(1, 0), Sink.into(builder.scratch(boxes.shape[:1], FLOAT32))
    is_image = Expr("is_at_most(0.0, {0}) & is_less({0}, {1})", (number, Scalar.of(x.shape[0])), BOOL)
    named = Expr("long_from_float(floor({0}))", (number,), INT64)
    require(builder, unread, number, is_image, named, _NO_IMAGE, x.shape[0])
    for part in windows(builder, Operands.of(images=(x, "NcYX"), boxes=(boxes, "kF"), out=(sink, "kcyx")), "kc"):
        width = part.lanes("c")
        launch(
            builder,
            "roi_align",
            part,
            groups=ceil_div(part.view("out").size // width, THREADS),
            lanes={"images": "c", "out": "c"} if width == 4 else None,
            params=params | {"slots": part.size("c") // width},
            fault=_TOO_LARGE,
            how=how,
            channels_last=channels_last,
            width=width,
        )


ALIGNED_POOL = Op("aligned_pool", _check_align, _lower_align)


def pool_aligned(
    input: ArrayLike,
    boxes: ArrayLike,
    output_size: Any,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    how: str = "mean",
) -> Array:
    """`roi_align`, or with "max" ONNX's other mode: the greatest of the weighted cells around any sample."""
    op = "roi_align"
    settings = {
        "output_size": pair(op, "output_size", output_size),
        "spatial_scale": real(op, "spatial_scale", spatial_scale),
        "sampling_ratio": min(max(integer(op, "sampling_ratio", sampling_ratio), 0), _MOST_SAMPLES),
        "aligned": flag(op, "aligned", aligned),
    }
    return apply(ALIGNED_POOL, operand(op, input), _in_floats(op, boxes), **settings, how=how)


@composed
def roi_align(
    input: ArrayLike,
    boxes: ArrayLike,
    output_size: Any,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Array:
    """The mean of bilinear samples in each bin of each box.

    `boxes` holds rows of (image, x1, y1, x2, y2), or is a list with an array of (x1, y1, x2, y2) for each image.
    """
    if isinstance(boxes, list | tuple) and boxes and all(getattr(each, "ndim", 0) == 2 for each in boxes):
        boxes = concatenate([pad(astype(each, FLOAT32), (1, 0), value=image) for image, each in enumerate(boxes)])
    return pool_aligned(input, boxes, output_size, spatial_scale, sampling_ratio, aligned)
