"""Convolution and its transpose, as one matrix product for each cell of the kernel."""

from typing import Any

import numpy as np

from wgpuops.reference.registry import Tensor, definition
from wgpuops.reference.windows import Padding, Pair, padded, pair, sides, span, taps


def _mix_channels(x: Tensor, matrices: Tensor) -> Any:
    """Multiply each group of x's channels by its matrix, from [groups, outputs, inputs]."""
    *batch, _, height, width = x.shape
    groups, outputs, inputs = matrices.shape
    mixed = matrices @ x.reshape(*batch, groups, inputs, height * width)
    return mixed.reshape(*batch, groups * outputs, height, width)


def _grouped(weight: Tensor, groups: int) -> Tensor:
    return weight.reshape(groups, len(weight) // groups, *weight.shape[1:])


@definition
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Padding | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
    algorithm: str = "auto",
) -> Any:
    if weight.ndim == 2:  # A quantised matrix is a 1x1 kernel.
        weight = weight[:, :, None, None]
    kernel = weight.shape[2:]
    if isinstance(padding, str):
        total = (span(kernel, dilation) - 1) * (padding == "same")
        image = padded(input, np.stack([total // 2, total - total // 2], axis=1))
    else:
        image = padded(input, sides(padding))
    weight = _grouped(weight, groups)
    result = sum(_mix_channels(view, weight[..., i, j]) for i, j, view in taps(image, kernel, stride, dilation))
    return result if bias is None else result + bias[:, None, None]


@definition
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Padding = 0,
    output_padding: Pair = 0,
    groups: int = 1,
    dilation: Pair = 1,
) -> Any:
    kernel = weight.shape[2:]
    size = (np.array(input.shape[-2:]) - 1) * pair(stride) + span(kernel, dilation)
    full = np.zeros((*input.shape[:-3], weight.shape[1] * groups, *size))
    weight = _grouped(weight, groups).swapaxes(1, 2)
    for i, j, view in taps(full, kernel, stride, dilation):
        view += _mix_channels(input, weight[..., i, j])
    full = padded(full, sides(output_padding) * (0, 1))
    (top, bottom), (left, right) = sides(padding)
    result = full[..., top : full.shape[-2] - bottom, left : full.shape[-1] - right]
    return result if bias is None else result + bias[:, None, None]
