"""MNN's Metal pooling and resizing."""

from functools import partial
from typing import Any

import numpy as np

from wgpuops.reference.catalogue.files import METAL
from wgpuops.reference.catalogue.mnn import blank_nc4hw4, extents, metal, nc4hw4, up
from wgpuops.reference.catalogue.model import Case, Draw, Original, Trial, in_both_precisions, op

Pair = tuple[int, int]
SHAPE = (2, 5, 5, 7)

# Image, x1, y1, x2, y2: corners on halves once scaled, a box that leaves the image, a point, and the whole image.
_BOXES = ((1, 1, 1, 9, 5), (0, 6, 4, 20, 14), (1, 4, 6, 4, 6), (0, 0, 0, 12, 8))


def _pool(draw: Draw, kernel: str, window: Pair, stride: Pair, pad: Pair, ceil_mode: bool = False) -> Trial:
    n, c, *image = SHAPE
    x = draw(*SHAPE)
    height, width = (
        (size + 2 * p - k + (s - 1) * ceil_mode) // s + 1
        for size, k, s, p in zip(image, window, stride, pad, strict=True)
    )
    y, read = blank_nc4hw4(draw, (n, c, height, width))
    pairs = {"input": image, "output": (height, width), "kernel": window, "stride": stride, "pad": pad}
    sizes = {f"{name}_{axis}": pair[i] for name, pair in pairs.items() for i, axis in enumerate(("height", "width"))}
    arguments = nc4hw4(x), y, sizes | {"slice": up(c, 4) * n}
    if kernel == "pooling_avg":
        equivalent = op.avg_pool2d(x, window, stride, pad, ceil_mode=ceil_mode, count_include_pad=False)
    elif max(pad) < min(window):
        equivalent = op.max_pool2d(x, window, stride, pad, ceil_mode=ceil_mode)
    else:
        # A window that lies wholly in the padding gives the edge's value.
        equivalent = op.max_pool2d(op.pad(x, (pad[1], pad[1], pad[0], pad[0]), "replicate"), window, stride)
    return Trial((metal("Pooling", draw, kernel, arguments, width, height, up(c, 4) * n),), y, equivalent, read)


def _pool_cases(kernel: str) -> list[Case]:
    build = partial(_pool, kernel=kernel)
    return [
        *in_both_precisions("3x3, padded", partial(build, window=(3, 3), stride=(2, 2), pad=(1, 1))),
        Case("2x3, rounding up", partial(build, window=(2, 3), stride=(2, 3), pad=(0, 0), ceil_mode=True)),
        Case("whole image", partial(build, window=SHAPE[2:], stride=(1, 1), pad=(0, 0))),
    ]


def _roi_pool(draw: Draw, ramp: bool = False) -> Trial:
    if ramp:
        x, boxes, bins, scale = np.arange(8, dtype=draw.dtype).reshape(1, 1, 1, 8), [(0, 0, 0, 6, 0)], (1, 13), 1.0
    else:
        x, boxes, bins, scale = draw(*SHAPE), list(_BOXES), (2, 3), 0.5
    (n, c), rois = x.shape[:2], np.array(boxes, draw.dtype)
    y, read = blank_nc4hw4(draw, (len(rois), c, *bins))
    sizes = {**extents("input", x.shape), **extents("output", bins), "input_batch": n, "batch": len(rois)}
    arguments = nc4hw4(x), rois, y, sizes | {"spatial_scale": scale}
    dispatch = metal("ROIPooling", draw, "ROI_pooling", arguments, bins[1], bins[0], up(c, 4) * len(rois))
    return Trial((dispatch,), y, op.roi_pool(x, rois, bins, scale), read)


def _resize(
    draw: Draw,
    kernel: str,
    mapping: str | tuple[tuple[float, float], tuple[float, float]],
    shape: tuple[int, int, int, int] = (2, 5, 3, 4),
    size: Pair = (5, 7),
) -> Trial:
    """`mapping` is "corners", "centres", "floor", or the scales and the offsets, each as (y, x)."""
    n, c = shape[:2]
    old, new = np.array(shape[2:]), np.array(size)
    options: dict[str, Any] = {"mode": kernel.removeprefix("resize_").replace("cubic", "bicubic")}
    if kernel == "resize_cubic":
        options["cubic_a"] = -0.5
    if mapping == "corners":
        scale, offset, options["align_corners"] = (old - 1) / (new - 1), np.zeros(2), True
    elif isinstance(mapping, str):
        scale, offset = old / new, (old / new - 1) / 2 * (mapping == "centres")
    else:
        scale, offset = np.array(mapping)
        options["source_scale"], options["source_offset"] = mapping
    x = draw(*shape)
    y, read = blank_nc4hw4(draw, (n, c, *size))
    sizes = {**extents("input", shape), **extents("output", size), "sliceMap": up(c, 4) * n}
    arguments = nc4hw4(x), y, sizes, tuple(map(float, (scale[1], offset[1], scale[0], offset[0])))
    dispatch = metal("Resize", draw, kernel, arguments, size[1], size[0], up(c, 4) * n)
    return Trial((dispatch,), y, op.interpolate(x, size, **options), read)


def _resize_cases(kernel: str, usual: str, defect: str = "") -> list[Case]:
    build = partial(_resize, kernel=kernel)
    before_the_image = partial(build, mapping=((1, 0.5), (0, -0.25)), shape=(1, 1, 1, 2), size=(1, 4))
    return [
        *in_both_precisions(f"enlarge by {usual}", partial(build, mapping=usual)),
        Case("shrink", partial(build, mapping="floor" if usual == "floor" else "centres", shape=SHAPE, size=(3, 4))),
        Case("scale and offset", partial(build, mapping=((0.4375, 0.375), (0.125, 0.75)))),
        Case("first source at -0.25", before_the_image, defect=defect, reads_outside=kernel == "resize_nearest"),
    ]


ORIGINALS = [
    Original(
        METAL,
        "pooling_max",
        [
            *_pool_cases("pooling_max"),
            Case(
                "window in the padding", partial(_pool, kernel="pooling_max", window=(2, 2), stride=(2, 2), pad=(2, 2))
            ),
        ],
    ),
    Original(METAL, "pooling_avg", _pool_cases("pooling_avg")),
    Original(
        METAL,
        "ROI_pooling",
        [
            *in_both_precisions("4 boxes", _roi_pool),
            Case(
                "7 columns into 13 bins",
                partial(_roi_pool, ramp=True),
                defect="Rounding in the float32 bin edges takes in a column from outside the box.",
            ),
        ],
    ),
    Original(
        METAL,
        "resize_nearest",
        _resize_cases("resize_nearest", "floor", "Does not clamp the source position, so it reads outside the image."),
    ),
    Original(METAL, "resize_bilinear", _resize_cases("resize_bilinear", "centres")),
    Original(
        METAL,
        "resize_cubic",
        _resize_cases(
            "resize_cubic", "corners", "At a negative position the index truncates while the fraction floors."
        ),
    ),
]
