"""MNN's Metal direct and transposed convolutions, dense and depthwise."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from wgpuops.reference.catalogue.files import METAL
from wgpuops.reference.catalogue.mnn import (
    ACTIVATIONS,
    activated,
    blank_nc4hw4,
    dense_weights,
    depthwise_weights,
    extents,
    fill_lanes,
    metal,
    nc4hw4,
    per_axis,
    up,
)
from wgpuops.reference.catalogue.model import Case, Draw, Original, Trial, in_both_precisions, op

Pair = tuple[int, int]

# How many output columns and slices one thread computes.
_TILES = {
    "conv_z2": (1, 2),
    "conv_z4": (1, 4),
    "conv_s1d1p0_w2": (2, 1),
    "conv_s1d1p0_w4": (4, 1),
    "convk3s1d1p1_w2z4": (2, 4),
}


def _convolve(
    draw: Draw,
    kernel: str,
    shape: tuple[int, int, int, int] = (2, 5, 6, 7),
    outputs: int = 18,
    window: Pair = (3, 3),
    stride: Pair = (1, 1),
    pad: Pair = (0, 0),
    dilation: Pair = (1, 1),
    activation: str = "none",
) -> Trial:
    depthwise, transposed = kernel.endswith("depthwise"), kernel.startswith("deconv")
    n, channels = shape[:2]
    outputs = channels if depthwise else outputs
    x, bias = draw(*shape), draw(outputs)
    w = draw(outputs, 1 if depthwise else channels, *window, low=-1, high=1)
    options = {"stride": stride, "padding": pad, "dilation": dilation, "groups": channels if depthwise else 1}
    if transposed:
        equivalent = op.conv_transpose2d(x, w if depthwise else w.swapaxes(0, 1), bias, **options)
    else:
        equivalent = op.conv2d(x, w, bias, **options)
    height, width = (
        (size - 1) * s + d * (k - 1) + 1 - 2 * p if transposed else (size + 2 * p - d * (k - 1) - 1) // s + 1
        for size, k, s, p, d in zip(shape[2:], window, stride, pad, dilation, strict=True)
    )
    y, read = blank_nc4hw4(draw, (n, outputs, height, width))
    slices = up(outputs, 4)
    constants = {
        **extents("input", shape),
        **extents("output", (height, width)),
        **per_axis(kernel=window, stride=stride, pad=pad, dilation=dilation),
        "kernel_size": math.prod(window),
        "batch": n,
        "activation": ACTIVATIONS.index(activation),
    }
    if kernel == "conv_depthwise":
        constants["slice"] = slices
    else:
        constants |= {"input_slice": up(channels, 4), "output_slice": slices}
        constants |= (
            _tap_steps(stride, dilation) if transposed else {"oz_size": slices * n, "threadgroup_input_slice": 0}
        )
    arguments = nc4hw4(x), y, constants, (depthwise_weights if depthwise else dense_weights)(w), fill_lanes(bias, 0)
    group = "Deconvolution" if transposed else "ConvolutionDepthwise" if depthwise else "Convolution"
    across, deep = _TILES.get(kernel, (1, 1))
    dispatch = metal(group, draw, kernel, arguments, up(width, across), height, up(slices, deep) * n)
    return Trial((dispatch,), y, activated(equivalent, activation), read)


def _tap_steps(stride: Pair, dilation: Pair) -> dict[str, int]:
    """How far a transposed convolution moves in the kernel and in the input between taps that meet one output."""
    steps: dict[str, int] = {}
    for axis, s, d in zip("yx", stride, dilation, strict=True):
        steps |= {f"delta_k{axis}": math.lcm(s, d) // d, f"delta_i{axis}": math.lcm(s, d) // s}
    return steps


def _original(kernel: str, variants: dict[str, dict[str, Any]], defect: str = "", races: bool = False) -> Original:
    """The first variant runs with every activation and in half too. With a defect, the last one shows it."""
    builds: list[tuple[str, Callable[..., Trial]]] = [
        (label, partial(_convolve, kernel=kernel, **options)) for label, options in variants.items()
    ]
    defects = [Case(*builds.pop(), defect=defect, races=races)] if defect else []
    (label, first), *others = builds
    cases = [
        *in_both_precisions(label, first),
        *(Case(f"{label}, {name}", partial(first, activation=name)) for name in ACTIVATIONS[1:]),
        *(Case(*other) for other in others),
    ]
    return Original(METAL, kernel, cases + defects)


_GENERAL: dict[str, dict[str, Any]] = {
    "3x3, padded": {"shape": (2, 5, 3, 5), "pad": (1, 1)},
    "2x3, strided and dilated": {"window": (2, 3), "stride": (2, 3), "pad": (1, 2), "dilation": (3, 2)},
}
_TRANSPOSED: dict[str, dict[str, Any]] = {
    "3x3, stride 2": {"shape": (2, 5, 2, 3), "outputs": 6, "stride": (2, 2), "pad": (1, 1)},
    "2x3, strided and dilated": {
        "shape": (2, 5, 2, 3),
        "outputs": 6,
        "window": (2, 3),
        "stride": (1, 4),
        "pad": (0, 1),
        "dilation": (3, 2),
    },
    "stride 3, dilation 2": {
        "shape": (1, 1, 1, 2),
        "outputs": 1,
        "window": (1, 3),
        "stride": (1, 3),
        "dilation": (1, 2),
    },
}
_LOST_TAPS = "Loses taps when stride and dilation are (2, 3), (3, 2), (3, 4) or (4, 3)."

ORIGINALS = [
    *(_original(kernel, _GENERAL) for kernel in ("conv", "conv_z2", "conv_z4", "conv_depthwise")),
    _original("conv_s1d1p0_w2", {"3x3": {"outputs": 6}, "2x5": {"outputs": 6, "window": (2, 5)}}),
    _original("conv_s1d1p0_w4", {"3x3": {"outputs": 6}, "1x3": {"outputs": 6, "window": (1, 3)}}),
    _original(
        "convk3s1d1p1_w2z4",
        {
            "18 outputs": {"shape": (1, 5, 3, 5), "pad": (1, 1)},
            "batch 2 in one slice": {"shape": (2, 5, 3, 5), "outputs": 3, "pad": (1, 1)},
            "batch 2, 5 outputs": {"shape": (2, 1, 1, 1), "outputs": 5, "pad": (1, 1)},
        },
        defect="The step between slices leaves out the batch, so some outputs are never written.",
        races=True,
    ),
    _original("deconv", _TRANSPOSED, defect=_LOST_TAPS),
    _original("deconv_depthwise", _TRANSPOSED, defect=_LOST_TAPS),
]
