"""MNN's Metal activations, per-channel scale and two-operand kernels."""

from functools import partial

import numpy as np

from wgpuops.reference.catalogue.files import METAL
from wgpuops.reference.catalogue.mnn import blank_nc4hw4, fill_lanes, metal, nc4hw4, up
from wgpuops.reference.catalogue.model import Case, Draw, Original, Trial, in_both_precisions, op

SHAPE = (2, 5, 3, 3)


def _rectify(draw: Draw, kernel: str, low: float, high: float = 0.0) -> Trial:
    """relu6 clamps to `low` and `high`; relu takes its slope in `low`."""
    x = draw(3, 5, 4, low=-8, high=8)
    y = draw.blank(*x.shape)
    arguments = x, y, {"minV": low, "maxV": high, "size": x.size // 4, "remain": 0}
    if kernel == "relu":
        equivalent = op.leaky_relu(x, low) if low else op.relu(x)
    else:
        equivalent = op.relu6(x) if (low, high) == (0, 6) else op.clip(x, low, high)
    return Trial((metal("ReLU6", draw, kernel, arguments, x.size // 4),), y, equivalent)


def _prelu(draw: Draw, vectors: int) -> Trial:
    x, slope = draw(vectors, 2, 2), draw(1, low=0, high=1)
    y = draw.blank(*x.shape)
    return Trial((metal("PReLU", draw, "prelu", (x, y, float(slope[0])), vectors),), y, op.prelu(x, slope))


def _prelu_slopes(draw: Draw) -> Trial:
    n, c, h, w = SHAPE
    x, slopes = draw(*SHAPE), draw(c)
    y, read = blank_nc4hw4(draw, SHAPE)
    sizes = {"size": h * w, "slice": up(c, 4), "batch": n}
    arguments = nc4hw4(x), y, fill_lanes(slopes, 0).astype(np.float32), sizes
    return Trial((metal("PReLU", draw, "prelu_slopes", arguments, h * w, up(c, 4), n),), y, op.prelu(x, slopes), read)


def _scale(draw: Draw) -> Trial:
    n, c, h, w = SHAPE
    x, table = draw(*SHAPE), draw(2, c)
    y, read = blank_nc4hw4(draw, SHAPE)
    sizes = {"size": h * w, "steps": up(c, 4), "batch": n, "offset": up(c, 4)}
    arguments = nc4hw4(x), y, sizes, fill_lanes(table, 1).astype(np.float32)
    return Trial((metal("Scale", draw, "scale_ca", arguments, h * w, up(c, 4) * n),), y, op.scale(x, *table), read)


def _eltwise(draw: Draw, kernel: str, name: str) -> Trial:
    a, b, y = draw(3, 7), draw(3, 7), draw.blank(3, 7)
    dispatch = metal("Eltwise", draw, kernel, (a, b, y, (y.size, 0, 0, 0)), y.size)
    return Trial((dispatch,), y, getattr(op, name)(a, b))


ORIGINALS = [
    Original(
        METAL,
        "relu6",
        [
            *in_both_precisions("0 to 6", partial(_rectify, kernel="relu6", low=0.0, high=6.0)),
            Case("-1.5 to 2.25", partial(_rectify, kernel="relu6", low=-1.5, high=2.25)),
        ],
    ),
    Original(
        METAL,
        "relu",
        [
            *in_both_precisions("plain", partial(_rectify, kernel="relu", low=0.0)),
            *in_both_precisions("leaky", partial(_rectify, kernel="relu", low=0.1)),
        ],
    ),
    Original(
        METAL,
        "prelu",
        [
            *in_both_precisions("whole groups", partial(_prelu, vectors=12)),
            Case(
                "one surplus thread",
                partial(_prelu, vectors=3),
                defect="Tests no bounds, so the threads that round the grid up write past the end.",
            ),
        ],
    ),
    Original(METAL, "prelu_slopes", in_both_precisions("batch 2", _prelu_slopes)),
    Original(METAL, "scale_ca", in_both_precisions("batch 2", _scale)),
    *(
        Original(METAL, kernel, in_both_precisions("21 values", partial(_eltwise, kernel=kernel, name=name)))
        for kernel, name in (("eltwise_prod", "multiply"), ("eltwise_max", "maximum"), ("eltwise_add", "add"))
    ),
]
