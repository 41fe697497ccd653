"""MNN's Metal Winograd convolution. A transform means nothing alone, so each is checked within all three passes."""

from functools import partial

import numpy as np

from wgpuops.reference.catalogue.files import METAL
from wgpuops.reference.catalogue.mnn import ACTIVATIONS, activated, blank_nc4hw4, fill_lanes, metal, nc4hw4, up
from wgpuops.reference.catalogue.model import Bound, Case, Dispatch, Draw, Original, Trial, in_both_precisions, op
from wgpuops.reference.registry import Tensor

_HALF_BOUNDS = {
    3: Bound(4e-3, "The original transforms, multiplies and stores each pass in half."),
    5: Bound(4e-2, "The original transforms, multiplies and stores each pass in half, with factors of up to 5."),
}


def _transformed_weights(w: Tensor) -> Tensor:
    """G w G^T as [positions, O4, I4, 4 in, 4 out]."""
    size = w.shape[-1]
    g = np.vstack([np.vander([0, 1, -1, 2, -2][:size], increasing=True), np.eye(size)[-1]])
    transformed = (g @ w.astype(np.float64) @ g.T).reshape(*w.shape[:2], -1).astype(w.dtype)
    return fill_lanes(fill_lanes(transformed, 1), 0).transpose(4, 0, 2, 3, 1).copy()


def _convolve(
    draw: Draw,
    size: int,
    shape: tuple[int, int, int, int] = (2, 5, 3, 5),
    outputs: int = 6,
    padded: bool = True,
    activation: str = "none",
    bands: int = 1,
) -> Trial:
    n, channels, height, width = shape
    pad = size // 2 * padded
    x, w, bias = draw(*shape), draw(outputs, channels, size, size, low=-1, high=1), draw(outputs)
    out_height, out_width = (extent + 2 * pad - size + 1 for extent in (height, width))
    y, read = blank_nc4hw4(draw, (n, outputs, out_height, out_width))
    across, down = up(out_width, 2), up(up(out_height, 2), bands)
    quads, positions, in_slices, out_slices = up(across * down, 4), (size + 1) ** 2, up(channels, 4), up(outputs, 4)
    constants = {
        "input_shape": (width, height, in_slices, n),
        "output_shape": (out_width, out_height, out_slices, n),
        "pad_x": pad,
        "pad_y": pad,
        "unit_width": across,
        "unit_height": down,
        "unit": 2,
        "activation": ACTIVATIONS.index(activation),
    }
    stored_x, stored_w, stored_bias = nc4hw4(x), _transformed_weights(w), fill_lanes(bias, 0)
    tiles, products = draw.blank(positions, quads, in_slices, 4, 4), draw.blank(out_slices, 4, positions, quads, 4)
    transform = partial(metal, "ConvolutionWinograd", draw)
    dispatches = []
    for image, band in np.ndindex(n, bands):
        where = (image, band) if size == 3 else (image,)
        source = stored_x, tiles, constants, *where
        destination = products, stored_bias, y, constants, *where
        dispatches += [
            transform(f"winograd_transform_source2_{size}_1", source, across, down, in_slices),
            _multiply(draw, tiles, stored_w, products),
            transform(f"winograd_transform_dest2_{size}_1", destination, across, down, out_slices),
        ]
    equivalent = activated(op.conv2d(x, w, bias, padding=pad, algorithm="winograd"), activation)
    return Trial(tuple(dispatches), y, equivalent, read, _HALF_BOUNDS[size] if draw.dtype == np.float16 else None)


def _multiply(draw: Draw, tiles: Tensor, weights: Tensor, products: Tensor) -> Dispatch:
    (positions, quads, in_slices), out_slices = tiles.shape[:3], len(products)
    sizes = {"output_width": quads, "output_height": out_slices, "multi_length": in_slices, "group": positions}
    return metal("ConvolutionGEMM", draw, "matmul4x4", (tiles, products, weights, sizes), quads, out_slices, positions)


def _matmul4x4(draw: Draw) -> Trial:
    batch, rows, inner, columns = 3, 19, 13, 21
    a, b = draw(batch, rows, inner), draw(batch, inner, columns)
    tiles = fill_lanes(fill_lanes(a, 2), 1).transpose(0, 1, 3, 2, 4).copy()
    weights = fill_lanes(fill_lanes(b, 2), 1).transpose(0, 3, 1, 2, 4).copy()
    products = draw.blank(up(columns, 4), 4, batch, up(rows, 4), 4)

    def read(y: Tensor) -> Tensor:
        return y.transpose(2, 3, 1, 0, 4).reshape(batch, up(rows, 4) * 4, -1)[:, :rows, :columns]

    return Trial((_multiply(draw, tiles, weights, products),), products, op.matmul(a, b), read)


def _cases(size: int, stage: str) -> list[Case]:
    build = partial(_convolve, size=size)
    cases = [*in_both_precisions("padded", build), Case("unpadded", partial(build, shape=(2, 5, 7, 6), padded=False))]
    if stage == "dest":
        cases += [Case(f"padded, {name}", partial(build, activation=name)) for name in ACTIVATIONS[1:]]
    ignored = "Takes no band index, so every band after the first stays unwritten." if size == 5 else ""
    cases.append(Case("4 rows in 2 bands", partial(build, shape=(1, 5, 4, 2), bands=2), defect=ignored))
    if (size, stage) == (3, "dest"):
        surplus = (
            "If the bands do not divide the rows of tiles, a surplus row lands in the next slice and past the end."
        )
        cases.append(Case("6 rows in 2 bands", partial(build, shape=(1, 5, 6, 2), outputs=5, bands=2), defect=surplus))
    return cases


ORIGINALS = [
    *(
        Original(METAL, f"winograd_transform_{stage}2_{size}_1", _cases(size, stage))
        for size in (3, 5)
        for stage in ("source", "dest")
    ),
    Original(METAL, "matmul4x4", in_both_precisions("batch 3", _matmul4x4)),
]
