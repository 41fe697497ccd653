"""Other ways to store a tensor: channels packed into lanes, and weights quantised in blocks."""

from typing import Any

import numpy as np

from wgpuops.reference.registry import Tensor, definition
from wgpuops.reference.windows import pair


def _into_lanes(x: Tensor, axis: int, lanes: int) -> Any:
    """Split `axis` into slices, zero-filled to `lanes` each, and make the lanes the last axis."""
    x = np.pad(x, [(0, -size % lanes if i == axis else 0) for i, size in enumerate(x.shape)])
    return np.moveaxis(x.reshape(*x.shape[:axis], x.shape[axis] // lanes, lanes, *x.shape[axis + 1 :]), axis + 1, -1)


def _from_lanes(x: Tensor, axis: int, size: int) -> Any:
    x = np.moveaxis(x, -1, axis + 1)
    return x.reshape(*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]).take(range(size), axis)


@definition
def pack(x: Tensor, layout: str, *, pad: tuple[int, int] = (0, 0)) -> Any:
    if layout == "NC4HW4":
        return _into_lanes(x.swapaxes(0, 1), 0, 4)
    if layout == "NC16HW16":
        return _into_lanes(np.pad(x, [(0, 0), (0, 0), (0, 0), pair(pad).tolist()]), 1, 16)
    return _into_lanes(x, 0, 8)


@definition
def unpack(x: Tensor, layout: str, shape: tuple[int, ...], *, pad: tuple[int, int] = (0, 0)) -> Any:
    if layout == "NC4HW4":
        return _from_lanes(x, 0, shape[1]).swapaxes(0, 1)
    if layout == "NC16HW16":
        return _from_lanes(x, 1, shape[1])[..., pair(pad)[0] :][..., : shape[3]]
    return _from_lanes(x, 0, shape[0])


@definition
def dequantize(values: Tensor, scales: Tensor, offsets: Tensor | None = None, *, block_size: int | None = None) -> Any:
    """The weight that signed integers [O, I] or [O, I, 1, 1] stand for, given scales and offsets [O, blocks]."""
    inputs = values.shape[1]
    block = np.arange(inputs) // (block_size or inputs // scales.shape[1])
    weight = values.reshape(len(values), inputs) * scales[:, block] + (0 if offsets is None else offsets[:, block])
    return weight.reshape(values.shape)


@definition
def quantize(w: Tensor, bits: int = 8, block_size: int = 32) -> Any:
    """Dequantised: each weight moves to the nearest of 2**bits even steps from its block's least to its greatest."""
    blocks = []
    for block in np.split(w, range(block_size, w.shape[1], block_size), axis=1):
        least = block.min(1, keepdims=True)
        step = (block.max(1, keepdims=True) - least) / (2**bits - 1)
        blocks.append(least + step * np.round((block - least) / np.where(step > 0, step, 1)))
    return np.concatenate(blocks, axis=1)
