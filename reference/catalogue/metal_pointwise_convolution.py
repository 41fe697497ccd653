"""MNN's Metal 1x1 convolutions, with float, int8 and int4 weights."""

from functools import partial

import numpy as np

from wgpuops.reference.catalogue.files import METAL
from wgpuops.reference.catalogue.mnn import (
    ACTIVATIONS,
    activated,
    blank_nc4hw4,
    dense_weights,
    fill_lanes,
    metal,
    nc4hw4,
    up,
)
from wgpuops.reference.catalogue.model import Case, Draw, Original, QuantizedWeight, Trial, in_both_precisions, op
from wgpuops.reference.registry import Tensor

# How many pixels and output slices one thread computes.
_TILES = {
    "conv1x1_g1z4": (4, 1),
    "conv1x1_g1z4_w8": (4, 1),
    "conv1x1_g1z4_w4": (4, 1),
    "conv1x1_g1z8": (8, 1),
    "conv1x1_w4h4": (16, 1),
    "conv1x1_w2c2": (2, 2),
    "conv1x1_w4c2": (4, 2),
}
_BITS = {"conv1x1_g1z4_w8": 8, "conv1x1_g1z4_w4": 4}


def _convolve(
    draw: Draw,
    kernel: str,
    shape: tuple[int, int, int, int] = (3, 9, 1, 7),
    outputs: int = 13,
    activation: str = "none",
    blocks: int = 1,
    symmetric: bool = False,
    fold_batch: bool = True,
) -> Trial:
    """The host folds batch, height and width into one row of pixels."""
    n, channels, height, width = shape
    x, bias = draw(*shape), draw(outputs)
    weight: Tensor | QuantizedWeight
    if kernel in _BITS:
        weight, stored, table, coefficient = _quantized(draw, outputs, channels, _BITS[kernel], blocks, symmetric)
        weights = [stored, fill_lanes(bias, 0), table]
    else:
        weight, coefficient = draw(outputs, channels, 1, 1, low=-1, high=1), 1.0
        weights = [dense_weights(weight), fill_lanes(bias, 0)]
    y, read = blank_nc4hw4(draw, (n, outputs, height, width))
    batch, pixels = (1, n * height * width) if fold_batch else (n, height * width)
    constants = {
        "input_size": pixels,
        "input_slice": up(channels, 4),
        "output_width": pixels,
        "output_height": 1,
        "output_size": pixels,
        "output_slice": up(outputs, 4),
        "output_channel": outputs,
        "batch": batch,
        "block_size": blocks,
        "activation": ACTIVATIONS.index(activation),
        "scale_coef": coefficient,
    }
    across, deep = _TILES[kernel]
    grid = up(pixels, across), up(outputs, 4 * deep) * batch, 1
    dispatch = metal("Convolution1x1", draw, kernel, (nc4hw4(x), y, constants, *weights), *grid)
    return Trial((dispatch,), y, activated(op.conv2d(x, weight, bias), activation), read)


def _quantized(
    draw: Draw, outputs: int, channels: int, bits: int, blocks: int, symmetric: bool
) -> tuple[QuantizedWeight, Tensor, Tensor, float]:
    """A weight, its integers and dequantisation table as MNN stores them, and the factor that the table carries."""
    most = 2 ** (bits - 1)
    values = draw.integers(outputs, channels, 1, 1, low=-most, high=most - 1).astype(np.int8)
    scales = draw(outputs, blocks, low=0.25, high=1).astype(np.float32) / most
    offsets = draw(outputs, blocks, low=-0.5, high=0.5).astype(np.float32) * (not symmetric)
    table = np.stack([scales, offsets], -1)
    coefficient = np.float32(65504) / np.abs(table).max() if draw.dtype == np.float16 else np.float32(1)
    table = (table * coefficient).astype(draw.dtype)
    stored = dense_weights(values)
    if bits == 4:
        nibbles = (stored + 8).astype(np.uint8)
        stored = nibbles[..., 0::2] << 4 | nibbles[..., 1::2]
    weight = QuantizedWeight(values, table[..., 0] / coefficient, table[..., 1] / coefficient, bits)
    return weight, stored, fill_lanes(table, 0).transpose(0, 2, 3, 1).copy(), float(coefficient)


def _cases(kernel: str) -> list[Case]:
    build = partial(_convolve, kernel=kernel)
    cases = [
        *in_both_precisions("21 pixels", build),
        *(Case(f"21 pixels, {name}", partial(build, activation=name)) for name in ACTIVATIONS[1:]),
    ]
    if kernel in _BITS:
        cases += [
            *in_both_precisions("3 blocks of 8", partial(build, shape=(2, 24, 1, 3), blocks=3)),
            Case("2 symmetric blocks of 32", partial(build, shape=(1, 64, 1, 1), blocks=2, symmetric=True)),
            Case(
                "2 blocks of 6",
                partial(build, shape=(1, 12, 1, 1), blocks=2),
                defect="Rounds blocks up to whole slices of 4 channels, so some channels take the wrong scale.",
            ),
        ]
    if _TILES[kernel][1] == 2:
        cases.append(
            Case(
                "batch 2, 1 output",
                partial(build, shape=(2, 1, 1, 1), outputs=1, fold_batch=False),
                defect="With a batch and an odd number of slices, the bounds test drops the last work.",
            )
        )
    return cases


ORIGINALS = [Original(METAL, kernel, _cases(kernel)) for kernel in _TILES]
