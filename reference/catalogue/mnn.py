"""What MNN's hosts have in common: tensor layouts, fused activations, and how a Metal library is put together."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wgpuops.reference.catalogue.files import METAL
from wgpuops.reference.catalogue.model import Dispatch, Draw, Library, Op, op
from wgpuops.reference.registry import Tensor

ACTIVATIONS = ("none", "relu", "relu6")


def up(size: int, unit: int) -> int:
    return -(-size // unit)


def fill_lanes(x: Tensor, axis: int, lanes: int = 4) -> Tensor:
    """Zero-fills `axis` to whole slices and splits it into (slice, lane)."""
    axis %= x.ndim
    filled = np.pad(x, [(0, -size % lanes if index == axis else 0) for index, size in enumerate(x.shape)])
    return filled.reshape(*x.shape[:axis], -1, lanes, *x.shape[axis + 1 :])


def nc4hw4(x: Tensor) -> Tensor:
    """[N, C, H, W] as [C4, N, H, W, 4]."""
    return fill_lanes(x, 1).transpose(1, 0, 3, 4, 2).copy()


def blank_nc4hw4(draw: Draw, shape: Sequence[int]) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """An output for a tensor of this shape, and the function that reads the tensor from it."""
    n, c, h, w = shape
    return draw.blank(up(c, 4), n, h, w, 4), lambda y: y.transpose(1, 0, 4, 2, 3).reshape(n, -1, h, w)[:, :c]


def dense_weights(w: Tensor) -> Tensor:
    """[O, I, kh, kw] as [O4, I4, kh, kw, 4 out, 4 in]."""
    return fill_lanes(fill_lanes(w, 1), 0).transpose(0, 2, 4, 5, 1, 3).copy()


def depthwise_weights(w: Tensor) -> Tensor:
    """[C, 1, kh, kw] as [C4, kh, kw, 4]."""
    return fill_lanes(w[:, 0], 0).transpose(0, 2, 3, 1).copy()


def activated(call: Op, activation: str) -> Op:
    result: Op = call if activation == "none" else getattr(op, activation)(call)
    return result


def extents(name: str, shape: Sequence[int]) -> dict[str, int]:
    """The fields in which the Metal kernels take an image's size."""
    height, width = shape[-2:]
    return {f"{name}_width": width, f"{name}_height": height, f"{name}_size": height * width}


def per_axis(**pairs: tuple[int, int]) -> dict[str, int]:
    """`pad=(y, x)` as the fields `pad_y` and `pad_x`."""
    return {f"{name}_{axis}": pair[index] for name, pair in pairs.items() for index, axis in enumerate("yx")}


def metal(group: str, draw: Draw, kernel: str, arguments: Sequence[Any], *grid: int) -> Dispatch:
    """Groups are one thread deep, as several kernels test no bounds in depth. Grids get rounded up, as in MNN."""
    library = Library(
        METAL,
        (("MNN_METAL_FULL_PRECISION", "0" if draw.dtype == np.float16 else "1"),),
        tuple(f"shader_Metal{name}_metal" for name in ("Define", "ConvolutionActivation", group)),
    )
    return Dispatch(library, kernel, tuple(arguments), grid, (4, 2, 1)[: len(grid)])
