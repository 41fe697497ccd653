"""The argument for a CUDA texture or surface object."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgpuops.kernels.interface import Buffer
from wgpuops.kernels.values import scalars_in, size_of
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import astype

# In the order in which translator/library/cuda_textures.h numbers them.
_FILTERS = ("point", "linear")
_ADDRESSES = ("clamp", "border", "wrap", "mirror")


@dataclass(frozen=True, eq=False)
class Texture:
    """An array, with what CUDA's host code says in a `cudaTextureDesc`.

    `texels` has the shape ([depth,] [height,] width), and a last axis more if a texel has several channels.
    `address` is "clamp", "border", "wrap" or "mirror", or one of those for each of x, y and z.
    """

    texels: Any
    filter: str = "point"
    normalized: bool = False
    address: str | tuple[str, ...] = "clamp"

    def __post_init__(self) -> None:
        if self.filter not in _FILTERS:
            raise ValueError(f"Texture: filter must be 'point' or 'linear', not {self.filter!r}")
        if not 1 <= len(self.addresses) <= 3 or any(each not in _ADDRESSES for each in self.addresses):
            raise ValueError(f"Texture: address must be among {', '.join(_ADDRESSES)}, not {self.address!r}")

    @property
    def addresses(self) -> tuple[str, ...]:
        return (self.address,) * 3 if isinstance(self.address, str) else tuple(self.address)


def as_texture(argument: Buffer, value: Any, where: str) -> Texture:
    """With its texels as the kernel reads them: read as floats, 8-bit and 16-bit integers run from 0 or -1 to 1."""
    texture = value if isinstance(value, Texture) else Texture(value)
    texels = texture.texels if isinstance(texture.texels, Array) else np.asarray(texture.texels)
    if scalars_in(argument.element) != {"float32"}:
        if texture.filter == "linear":
            raise ValueError(f"{where} is read as integers, which cannot be filtered")
    elif texels.dtype.itemsize < 4 and texels.dtype.kind in "iuf" and not argument.writable:
        kind = texels.dtype
        texels = astype(texels, np.float32) if isinstance(texels, Array) else texels.astype(np.float32)
        texels = texels if kind.kind == "f" else (texels / np.float32(np.iinfo(kind).max)).clip(-1, 1)
    return Texture(texels, texture.filter, texture.normalized, texture.address)


def description(argument: Buffer, texture: Texture, nbytes: int, where: str) -> tuple[int, ...]:
    """The width, height and depth, then the filter, the kind of coordinates and each axis's addressing as bits."""
    count, shape = nbytes // size_of(argument.element), texture.texels.shape
    sizes = (count,) if argument.dimensions == 1 else shape[: argument.dimensions]
    if len(sizes) < argument.dimensions or not count or math.prod(sizes) * size_of(argument.element) != nbytes:
        axes = ", ".join(("depth", "height", "width")[-argument.dimensions :])
        raise ValueError(f"{where} holds ({axes}) texels of {size_of(argument.element)} bytes, but has shape {shape}")
    # CUDA wraps and mirrors only normalised coordinates.
    modes = [_ADDRESSES.index(x) * (texture.normalized or x == "border") for x in texture.addresses]
    bits = _FILTERS.index(texture.filter) | bool(texture.normalized) << 1
    return *(*sizes[::-1], 1, 1)[:3], bits | sum(mode << 2 + 2 * axis for axis, mode in enumerate(modes))
