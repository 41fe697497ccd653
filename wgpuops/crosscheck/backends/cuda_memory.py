"""One call's arrays, variables and textures on an NVIDIA GPU."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.crosscheck.backends.arguments import GUARD_BYTES, Guarded
from wgpuops.crosscheck.backends.cuda_calls import ADDRESS_MODES, TextureUse
from wgpuops.crosscheck.backends.interface import Texture

# On each side of an array's guard zones, so that a stray read meets no other array.
_MARGIN_BYTES = 1 << 23
# cudaArrayLayered, which CuPy does not name.
_LAYERED = 1


class GpuMemory(ExitStack):
    """Leaving it copies everything back."""

    def __init__(self, cuda: Any, variables: Sequence[int] = (), filling: int = 0) -> None:
        """`cuda` is `cupy.cuda`, `variables` are addresses, and `filling` is the byte that lies around arrays."""
        super().__init__()
        self._cuda, self._variables, self._filling = cuda, variables, filling
        self._placed: dict[Guarded, int] = {}
        self._kept: list[object] = []

    def lend(self, data: NDArray[np.uint8]) -> int:
        size = data.size + 2 * _MARGIN_BYTES
        self._kept.append(memory := self._cuda.alloc(size))
        self._cuda.runtime.memset(memory.ptr, self._filling, size)
        return self._mirror(data, memory.ptr + _MARGIN_BYTES)

    def place(self, guarded: Guarded) -> int:
        if guarded not in self._placed:
            self._placed[guarded] = self.lend(guarded.block) + GUARD_BYTES
        return self._placed[guarded]

    def variable(self, number: int, contents: NDArray[np.uint8]) -> None:
        self._mirror(contents, self._variables[number])

    def texture(self, texture: Texture, use: TextureUse) -> int:
        import cupy
        from cupy.cuda import texture as objects

        runtime, texels = self._cuda.runtime, texture.texels
        *sizes, channels = texels.shape
        bits = [8 * texels.itemsize * (channel < channels) for channel in range(4)]
        kind = {"i": "Signed", "u": "Unsigned", "f": "Float"}[texels.dtype.kind]
        texel = objects.ChannelFormatDescriptor(*bits, getattr(runtime, f"cudaChannelFormatKind{kind}"))
        if use.is_fetched and not use.is_surface:
            resource = objects.ResourceDescriptor(
                runtime.cudaResourceTypeLinear, arr=cupy.asarray(texels), chDesc=texel, sizeInBytes=texels.nbytes
            )
        else:
            flags = runtime.cudaArraySurfaceLoadStore * use.is_surface | _LAYERED * use.is_layered
            array, rows = objects.CUDAarray(texel, *sizes[::-1], flags=flags), texels.reshape(*sizes[:-1], -1)
            array.copy_from(rows)
            self.callback(runtime.deviceSynchronize)
            self.callback(array.copy_to, rows)
            resource = objects.ResourceDescriptor(runtime.cudaResourceTypeArray, array)
        reading = objects.TextureDescriptor(
            [ADDRESS_MODES.index(mode) for mode in texture.address],
            runtime.cudaFilterModeLinear if texture.filter == "linear" else runtime.cudaFilterModePoint,
            runtime.cudaReadModeNormalizedFloat if texture.as_floats else runtime.cudaReadModeElementType,
            normalizedCoords=int(texture.normalized),
        )
        made = objects.SurfaceObject(resource) if use.is_surface else objects.TextureObject(resource, reading)
        self._kept.append(made)
        return int(made.ptr)

    def _mirror(self, data: NDArray[np.uint8], address: int) -> int:
        runtime = self._cuda.runtime
        runtime.memcpy(address, data.ctypes.data, data.size, runtime.memcpyHostToDevice)
        self.callback(lambda: runtime.memcpy(data.ctypes.data, address, data.size, runtime.memcpyDeviceToHost))
        return address
