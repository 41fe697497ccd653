"""MNN's Metal kernels that walk one axis: reductions, softmax, layer norms and matmul."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from wgpuops.reference.catalogue.files import METAL
from wgpuops.reference.catalogue.mnn import blank_nc4hw4, metal, nc4hw4, up
from wgpuops.reference.catalogue.model import Case, Draw, Op, Original, Trial, in_both_precisions, op


def _reduce(draw: Draw, name: str, shape: tuple[int, int, int], low: float, high: float) -> Trial:
    outside, length, inside = shape
    x, y = draw(*shape, low=low, high=high), draw.blank(outside, inside)
    is_integer = draw.dtype.kind == "i"
    sizes = {"outside_size": outside, "axis_size": length, "inside_size": inside, "outside_step": length * inside}
    dispatch = metal("Reduction", draw, f"reduce_{name}_{'s' if is_integer else 'f'}", (x, y, sizes), outside, inside)
    if not is_integer or name in ("min", "max"):
        return Trial((dispatch,), y, getattr(op, name)(x, 1))
    # The ops accumulate in 64 bits, and the originals in 32.
    total = op.astype(getattr(op, "sum" if name == "mean" else name)(x, 1), "int32")
    return Trial((dispatch,), y, _divide_toward_zero(total, length) if name == "mean" else total)


def _divide_toward_zero(total: Op, count: int) -> Op:
    return op.floor_divide(op.where(op.greater_equal(total, 0), total, op.add(total, count - 1)), count)


def _reductions() -> Iterator[Original]:
    for name in ("mean", "sum", "min", "max", "prod"):
        middle = partial(_reduce, name=name, shape=(3, 7, 5))
        last = partial(_reduce, name=name, shape=(5, 13, 1))
        yield Original(
            METAL,
            f"reduce_{name}_f",
            [
                *in_both_precisions("middle axis", partial(middle, low=-2, high=2)),
                Case("last axis", partial(last, low=-2, high=2)),
            ],
        )
        yield Original(
            METAL,
            f"reduce_{name}_s",
            [
                Case("middle axis", partial(middle, low=-9, high=10), "int32"),
                Case("last axis, 32-bit range", partial(last, low=-(2**31), high=2**31), "int32"),
            ],
        )


def _softmax_sizes(outside: int, length: int, inside: int, channels: int = 0) -> dict[str, int]:
    return {"inside_size": inside, "axis_length": length, "outside_size": outside, "flat_length": channels}


def _softmax_plane(draw: Draw, shape: tuple[int, int, int]) -> Trial:
    x, y = draw(*shape, low=-6, high=6), draw.blank(*shape)
    dispatch = metal("Softmax", draw, "softmax_plane", (x, y, _softmax_sizes(*shape)), shape[2], shape[0])
    return Trial((dispatch,), y, op.softmax(x, 1))


def _softmax_packed(draw: Draw, shape: tuple[int, int, int, int], axis: int, centre: float = 0) -> Trial:
    n, c, h, w = shape
    x = draw(*shape, low=centre - 3, high=centre + 3)
    y, read = blank_nc4hw4(draw, shape)
    if axis == 1:
        kernel, outside, length, inside = "softmax_on_reorder", n, up(c, 4), h * w
    else:
        stored, at = y.shape[:4], max(axis, 1)
        kernel, outside, length, inside = (
            "softmax_off_reorder",
            math.prod(stored[:at]),
            stored[at],
            math.prod(stored[at + 1 :]),
        )
    arguments = nc4hw4(x), y, _softmax_sizes(outside, length, inside, c)
    return Trial((metal("Softmax", draw, kernel, arguments, inside, outside),), y, op.softmax(x, axis), read)


def _layer_norm(draw: Draw, kernel: str, affine: bool) -> Trial:
    lanes = 4 if "x4" in kernel else 1
    rows, length, eps = 3, 36 if lanes == 4 else 13, 0.01
    x, gamma, beta, y = draw(rows, length, low=-1, high=3), draw(length), draw(length), draw.blank(rows, length)
    sizes = {"inside": length, "outside": rows, "eps": eps, "has_gamma_beta": int(affine)}
    arguments = x, y, sizes, gamma.astype(np.float32), beta.astype(np.float32)
    if kernel.endswith("rms"):
        equivalent = (
            op.add(op.rms_norm(x, (length,), gamma, eps), beta) if affine else op.rms_norm(x, (length,), eps=eps)
        )
    else:
        equivalent = op.layer_norm(x, (length,), *((gamma, beta) if affine else ()), eps=eps)
    return Trial((metal("LayerNorm", draw, kernel, arguments, length // lanes, rows),), y, equivalent)


def _matmul(draw: Draw, kernel: str, transposed: str, rows: int = 19) -> Trial:
    inner, columns = 37, 21
    a, b, bias, y = draw(rows, inner), draw(inner, columns), draw(columns), draw.blank(rows, columns)
    stored_a, a_strides = (a.T.copy(), (1, rows)) if "A" in transposed else (a, (inner, 1))
    stored_b, b_strides = (b.T.copy(), (inner, 1)) if "B" in transposed else (b, (1, columns))
    sizes = {"mat_size": (columns, rows, inner, 0), "in_stride": (*a_strides, *b_strides)}
    arguments = stored_a, stored_b, *([bias] if kernel == "matmul_bias" else []), y, sizes
    equivalent = op.linear(a, b.T, bias) if kernel == "matmul_bias" else op.matmul(a, b)
    return Trial((metal("MatMul", draw, kernel, arguments, columns, rows),), y, equivalent)


ORIGINALS = [
    *_reductions(),
    Original(
        METAL,
        "softmax_plane",
        [
            *in_both_precisions("middle axis", partial(_softmax_plane, shape=(3, 7, 5))),
            Case("last axis", partial(_softmax_plane, shape=(3, 11, 1))),
        ],
    ),
    Original(
        METAL,
        "softmax_on_reorder",
        [
            *in_both_precisions("7 channels", partial(_softmax_packed, shape=(1, 7, 3, 3), axis=1)),
            Case("batch 2 in one slice", partial(_softmax_packed, shape=(2, 3, 3, 3), axis=1)),
            Case(
                "one logit near -110",
                partial(_softmax_packed, shape=(1, 1, 1, 1), axis=1, centre=-110),
                defect="Unused lanes enter the maximum as 0, so very negative logits give NaN.",
            ),
            Case(
                "batch 2, 5 channels",
                partial(_softmax_packed, shape=(2, 5, 1, 1), axis=1),
                defect="Indexes the batch outside the slice, but tensors have it inside.",
            ),
        ],
    ),
    Original(
        METAL,
        "softmax_off_reorder",
        [
            *in_both_precisions("height", partial(_softmax_packed, shape=(2, 5, 3, 3), axis=2)),
            Case("batch", partial(_softmax_packed, shape=(2, 5, 3, 3), axis=0)),
            Case("width", partial(_softmax_packed, shape=(2, 5, 3, 3), axis=3)),
        ],
    ),
    *(
        Original(
            METAL,
            kernel,
            [
                Case("plain", partial(_layer_norm, kernel=kernel, affine=False)),
                *in_both_precisions("gamma and beta", partial(_layer_norm, kernel=kernel, affine=True)),
            ],
        )
        for kernel in ("layernorm_x1", "layernorm_x4", "layernorm_x1_rms", "layernorm_x4_rms")
    ),
    *(
        Original(
            METAL,
            kernel,
            [
                *in_both_precisions("plain", partial(_matmul, kernel=kernel, transposed="")),
                Case("one row", partial(_matmul, kernel=kernel, transposed="", rows=1)),
                *(
                    Case(f"{t} transposed", partial(_matmul, kernel=kernel, transposed=t))
                    for t in ("A", "B", "A and B")
                ),
            ],
        )
        for kernel in ("matmul", "matmul_bias")
    ),
]
