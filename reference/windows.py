"""Sliding windows over the last two axes, for convolution and pooling."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wgpuops.reference.registry import Tensor

Pair = int | tuple[int, ...]
Padding = Pair | tuple[tuple[int, int], tuple[int, int]]


def pair(value: Any) -> Tensor:
    """One value for both, or one for each of two: usually height and width."""
    return np.broadcast_to(value, 2)


def sides(padding: Padding) -> Tensor:
    """Padding as ((top, bottom), (left, right))."""
    return np.array(padding) if np.ndim(padding) == 2 else np.stack([pair(padding)] * 2, axis=1)


def span(kernel: Any, dilation: Pair) -> Any:
    return (pair(kernel) - 1) * pair(dilation) + 1


def padded(x: Tensor, padding: Tensor, value: float = 0.0) -> Any:
    return np.pad(x, [(0, 0)] * (x.ndim - 2) + padding.tolist(), constant_values=value)


def taps(x: Tensor, kernel: Any, stride: Pair, dilation: Pair) -> Iterator[tuple[int, int, Tensor]]:
    """For each cell (i, j) of the kernel, a view of what that cell meets at every position of the window."""
    height, width = np.array(x.shape[-2:]) - span(kernel, dilation) + 1
    step_y, step_x = pair(stride)
    for i, j in np.ndindex(*pair(kernel)):
        top, left = pair(dilation) * (i, j)
        yield i, j, x[..., top : top + height : step_y, left : left + width : step_x]
